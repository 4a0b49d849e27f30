# Test doubles of NVIDIA's libraries, and the workload that calls the driver. They compile against
# NVIDIA's headers where those are installed.
MEMLEAK_ENVS ?= /var/cache/memleak-gpu/envs
CUDA_HOME ?= /usr/local/cuda
# $(call packages,ENVIRONMENT): its site-packages, once scripts/environments.sh has made it.
packages = $(if $(wildcard $(MEMLEAK_ENVS)/$(1)/.made),$(lastword \
	$(sort $(wildcard $(MEMLEAK_ENVS)/$(1)/lib/python3.??/site-packages))))
cuda_includes = $(addprefix -isystem ,$(wildcard $(MEMLEAK_ENVS)/$(1)/targets/x86_64-linux/include \
	$(addsuffix /nvidia/*/include,$(call packages,$(1)))))
NVIDIA_INCLUDES := $(addprefix -isystem ,$(wildcard $(CUDA_HOME)/include)) \
	$(call cuda_includes,cuda-compat) $(call cuda_includes,torch-cuda)
DOUBLE_WARNINGS := -O2 -g -Wall -Werror -pthread
DOUBLE_CFLAGS := $(DOUBLE_WARNINGS) $(NVIDIA_INCLUDES)
DOUBLE_HEADERS := $(wildcard tests/doubles/*.h)
DOUBLES := $(BUILD)/doubles
NVML_DOUBLES := $(DOUBLES)/libnvidia-ml.so.1 $(DOUBLES)/libnvidia-ml-old.so

define link_double
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(DOUBLE_CFLAGS) -shared -fPIC -Wl,-soname,$(@F) $(filter-out %.h,$^) $(1) -o $@
endef

.PHONY: doubles extended-doubles

$(DOUBLES)/libcuda.so.1: tests/doubles/libcuda_double.c $(DOUBLE_HEADERS)
	$(call link_double,-ldl)

$(DOUBLES)/libnvidia-ml.so.1: tests/doubles/nvml_double.c $(DOUBLE_HEADERS)
	$(call link_double)

$(DOUBLES)/libnvidia-ml-old.so: tests/doubles/nvml_double.c $(DOUBLE_HEADERS)
	$(call link_double,-DOLD_DRIVER)

# All of NVIDIA's libraries that a PyTorch for CUDA links to, so that the whole of it runs with no GPU.
# Those of the environment torch-cuda-2.7 are in torch-2.7, and so on.
CUDA_TORCHES := $(patsubst $(MEMLEAK_ENVS)/torch-cuda%/.made,torch%,$(wildcard $(MEMLEAK_ENVS)/torch-cuda*/.made))
CUDA_CALLERS := torch/lib/*.so torchvision/*.so vllm/*.so vllm/vllm_flash_attn/*.so \
	cupy/*/*.so cupy_backends/cuda/*/*.so

$(DOUBLES)/%/libcuda.so: ENVIRONMENT = $(patsubst torch%,torch-cuda%,$*)
$(DOUBLES)/%/libcuda.so: tests/doubles/null_libraries.sh $(wildcard tests/doubles/libcu*.c) \
		$(DOUBLE_HEADERS) $(MEMLEAK_ENVS)/$$(ENVIRONMENT)/.made
	$(call say,CC,$(@D))
	$(Q)rm -rf $(@D)
	$(Q)CC="$(CC)" DOUBLE_CFLAGS="$(DOUBLE_WARNINGS) $(call cuda_includes,$(ENVIRONMENT))" \
		$< $(@D) $(wildcard $(addprefix $(call packages,$(ENVIRONMENT))/,$(CUDA_CALLERS)))
	$(Q)ln -s libcuda.so.1 $@

$(DOUBLES)/torch-vllm/libnvidia-ml.so.1: tests/doubles/nvml_vllm_double.c tests/doubles/nvml_double.c \
		$(DOUBLES)/torch-vllm/libcuda.so
	$(call say,CC,$@)
	$(Q)$(CC) $(DOUBLE_CFLAGS) -shared -fPIC -Wl,-soname,$(@F) $< -o $@

# JAX and TensorFlow look functions up by name, so each one that a header declares gets a stub.
# $(call link_with_stubs,ENVIRONMENT,HEADER,RESULT TYPE,LIBRARIES)
define link_with_stubs
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) -E $(call cuda_includes,$(1)) -include $(2) -xc /dev/null | grep -oP '$(3)\s+\Kcu\w+' | \
		sort -u | sed 's/.*/__attribute__((weak)) long &(void) { return 0; }/' > $@.c
	$(Q)$(CC) $(DOUBLE_WARNINGS) $(call cuda_includes,$(1)) -shared -fPIC -Wl,-soname,$(@F) $< $@.c $(4) -o $@
endef

XLA_DRIVER := tests/doubles/libcuda_jax_double.c $(wildcard tests/doubles/libcuda_*.c) $(DOUBLE_HEADERS)

$(DOUBLES)/jax/libcuda.so.1: $(XLA_DRIVER)
	$(call link_with_stubs,jax-cuda,cuda.h,CUresult)

$(DOUBLES)/tensorflow/libcuda.so.1: $(XLA_DRIVER)
	$(call link_with_stubs,tensorflow-cuda,cuda.h,CUresult)

# TensorFlow uses no GPU unless the maths libraries load too, but they may be empty.
$(DOUBLES)/tensorflow/libcudart.so.12: tests/doubles/libcudart_double.c $(DOUBLES)/tensorflow/libcuda.so.1
	$(call link_with_stubs,tensorflow-cuda,cuda_runtime_api.h,cudaError_t,$(lastword $^))
	$(Q)for name in cublas.so.12 cublasLt.so.12 cudnn.so.9 cufft.so.11 cusolver.so.11 cusparse.so.12; do \
		$(CC) -shared -xc /dev/null -o $(@D)/lib$$name || exit; done

$(DOUBLES)/libsleeping_pool.so: tests/workloads/sleeping_pool.c $(DOUBLES)/libcuda.so.1
	$(call link_double)

TENSORFLOW := $(addsuffix /tensorflow,$(call packages,tensorflow))

$(DOUBLES)/bfc-on-device: tests/workloads/bfc_on_device.cpp $(DOUBLES)/libcuda.so.1
	$(call say,CXX,$@)
	$(Q)$(CXX) -std=c++17 -g1 -DNDEBUG $(NVIDIA_INCLUDES) -isystem $(TENSORFLOW)/include $^ \
		$(TENSORFLOW)/libtensorflow_framework.so.2 -Wl,-rpath,$(TENSORFLOW) -o $@

%/cuda-driver: tests/workloads/cuda_driver.c $(DOUBLE_HEADERS)
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(DOUBLE_CFLAGS) $< -ldl -o $@

doubles: $(NVML_DOUBLES) $(addprefix $(DOUBLES)/,libcuda.so.1 cuda-driver libsleeping_pool.so) \
	$(patsubst %,$(DOUBLES)/%/libcuda.so,$(filter torch,$(CUDA_TORCHES)))
extended-doubles: doubles $(CUDA_TORCHES:%=$(DOUBLES)/%/libcuda.so) \
	$(if $(TENSORFLOW),$(DOUBLES)/bfc-on-device) $(if $(call packages,jax-cuda),$(DOUBLES)/jax/libcuda.so.1) \
	$(if $(call packages,tensorflow-cuda),$(DOUBLES)/tensorflow/libcudart.so.12) \
	$(if $(call packages,cupy-12),$(DOUBLES)/cupy-12/libcuda.so) \
	$(if $(call packages,torch-cuda-vllm),$(DOUBLES)/torch-vllm/libnvidia-ml.so.1)

test-programs: extended-doubles
$(BUILD)/unit/test_nvml $(BUILD)/unit/test_gpu_tracker: | $(NVML_DOUBLES)
