#pragma once

#include "core/statistics.hpp"
