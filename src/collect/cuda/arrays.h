/* Sizes of CUDA arrays, which a program allocates by giving a shape and not a byte count. */
#pragma once

#include "base/base.h"
#include "bpf/driver_abi.h"

/* An estimate, which leaves out the driver's padding. */
u64 gpu_array_bytes(const struct driver_call *call);
