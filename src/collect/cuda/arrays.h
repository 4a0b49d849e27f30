/* CUDA's arrays, which are made by their shape and not by their size. */
#pragma once

#include "base/base.h"
#include "bpf/driver_abi.h"

/* An estimate, which leaves out the driver's padding. */
u64 gpu_array_bytes(const struct driver_call *call);
