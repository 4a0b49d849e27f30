/*
 * The machine that the doubles pretend to be. The double of libcuda writes what each process
 * holds to $GPU_DOUBLE_STATE/PID, as lines of "device bytes"; the double of NVML reads those.
 */
#pragma once

#define DOUBLE_DEVICES 4
#define DOUBLE_DEVICE_BYTES (16LL << 30)
#define DOUBLE_CONTEXT_BYTES (300LL << 20)
#define DOUBLE_RESERVED_BYTES (400LL << 20)
#define DOUBLE_STATE_VARIABLE "GPU_DOUBLE_STATE"
