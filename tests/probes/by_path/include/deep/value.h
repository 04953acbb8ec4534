#pragma once

constexpr float VALUE = 7;
