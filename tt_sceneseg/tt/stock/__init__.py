"""The model's layers on stock ops."""
