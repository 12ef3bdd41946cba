#pragma once

#include "ptx/base.cuh"

// Programmatic dependent launch: a kernel may start while the one before it in the stream still runs.

namespace fmha {

/// The next kernel may start once every CTA has called this or ended. PTX ISA, "griddepcontrol".
FMHA_DEVICE void launch_dependents() { asm volatile("griddepcontrol.launch_dependents;"); }

/// Waits until the kernel before has ended, and its writes are visible. PTX ISA, "griddepcontrol".
FMHA_DEVICE void wait_for_earlier_launch() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

}  // namespace fmha
