#pragma once

#include "deep/value.h"
