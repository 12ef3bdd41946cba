// fmt's compiled half, built once from its headers. Distributions ship fmt as a shared library only, which a copied
// binary would miss, and header-only fmt adds five seconds to every source file.
#define FMT_HEADER_ONLY
#include <fmt/format.h>
