#pragma once

// The kernels of this folder are right unless FAULT names a mistake to plant. A comment `site: NAME...` marks the line
// that the finding must name, and `other: NAME...` the second side of the conflict.
#include "ptx/cluster.cuh"
#include "ptx/warp.cuh"

using namespace fmha;

constexpr bool same_text(const char* a, const char* b) { return *a == *b && (*a == 0 || same_text(a + 1, b + 1)); }

template <bool kValue>
constexpr bool kConstant = kValue;

#define TEXT_OF(name) #name
#define EXPANDED_TEXT_OF(name) TEXT_OF(name)
#define PLANTED(name) kConstant<same_text(EXPANDED_TEXT_OF(FAULT), #name)>

FMHA_DEVICE u32 address_of(const void* shared) { return static_cast<u32>(__cvta_generic_to_shared(shared)); }
