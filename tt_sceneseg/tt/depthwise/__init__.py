"""The depthwise convolution kernel."""
