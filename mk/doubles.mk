# Test doubles of NVIDIA's libraries, and the workload that calls the driver. They compile against
# NVIDIA's headers where those are installed.
MEMLEAK_ENVS ?= /var/cache/memleak-gpu/envs
CUDA_HOME ?= /usr/local/cuda
TORCH := $(MEMLEAK_ENVS)/torch-cuda
OLD_TORCHES := $(wildcard $(MEMLEAK_ENVS)/libtorch-2.*)
TENSORFLOW := $(MEMLEAK_ENVS)/tensorflow
CONDA_CUDA_HEADERS := targets/x86_64-linux/include
NVIDIA_INCLUDES := $(addprefix -isystem ,$(wildcard $(CUDA_HOME)/include \
	$(MEMLEAK_ENVS)/cuda-compat/$(CONDA_CUDA_HEADERS) $(TORCH)/$(CONDA_CUDA_HEADERS)))
DOUBLE_CFLAGS := -O2 -g -Wall -Werror -pthread $(NVIDIA_INCLUDES)
DOUBLE_HEADERS := $(wildcard tests/doubles/*.h)
DOUBLES := $(BUILD)/doubles
NVML_DOUBLES := $(DOUBLES)/libnvidia-ml.so.1 $(DOUBLES)/libnvidia-ml-old.so

define link_double
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(DOUBLE_CFLAGS) -shared -fPIC -Wl,-soname,$(@F) $(filter-out %.h,$^) $(1) -o $@
endef

.PHONY: doubles

$(DOUBLES)/libcuda.so.1: tests/doubles/libcuda_double.c $(DOUBLE_HEADERS)
	$(call link_double,-ldl)

$(DOUBLES)/libnvidia-ml.so.1: tests/doubles/nvml_double.c $(DOUBLE_HEADERS)
	$(call link_double)

$(DOUBLES)/libnvidia-ml-old.so: tests/doubles/nvml_double.c $(DOUBLE_HEADERS)
	$(call link_double,-DOLD_DRIVER)

# All of NVIDIA's libraries that PyTorch for CUDA links to, so that the whole of it runs with no GPU.
NULL_CUDA := $(addprefix $(DOUBLES)/torch/lib,cuda.so.1 cudart.so.12 cublas.so.12 cublasLt.so.12 \
	cudnn.so.9 cudss.so.0 cufft.so.11 cufile.so.0 cupti.so.12 curand.so.10 cusolver.so.11 \
	cusparse.so.12 magma.so nccl.so.2 nvrtc.so.12)
CUDA_CALLERS := $(addprefix $(TORCH)/lib/lib,c10_cuda.so caffe2_nvrtc.so torch_cpu.so torch_cuda.so \
	torch_cuda_linalg.so torch_python.so) $(OLD_TORCHES:%=%/lib/libc10_cuda.so)

$(DOUBLES)/torch/libcuda.so.1: tests/doubles/libcuda_torch_double.c tests/doubles/libcuda_double.c
$(DOUBLES)/torch/libcudart.so.12: tests/doubles/libcudart_double.c $(DOUBLES)/torch/libcuda.so.1
$(DOUBLES)/torch/libcublasLt.so.12: tests/doubles/libcublaslt_double.c
# Except in libcuda, NVIDIA's symbols have their library's name as their version.
$(NULL_CUDA): tests/doubles/null_stubs.sh $(DOUBLE_HEADERS) $(CUDA_CALLERS)
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)tests/doubles/null_stubs.sh $(@F) $(CUDA_CALLERS) > $@.c
	$(Q)$(CC) -isystem $(TORCH)/$(CONDA_CUDA_HEADERS) $(DOUBLE_CFLAGS) -shared -fPIC -fno-builtin \
		-Wl,-soname,$(@F) $(if $(filter libcuda.so.1,$(@F)),,-Xlinker --default-symver) $@.c \
		$(filter-out %/libcuda_double.c,$(filter %.c %/libcuda.so.1,$^)) -o $@

$(DOUBLES)/torch/libcuda.so: $(DOUBLES)/torch/libcuda.so.1
	$(Q)ln -sf $(<F) $@

$(DOUBLES)/torch/libsleeping_pool.so: tests/workloads/sleeping_pool.c $(DOUBLES)/torch/libcuda.so.1
	$(call link_double)

# The caching allocator of an older libtorch, by itself.
$(DOUBLES)/torch/allocator-%: tests/workloads/torch_allocator.cpp $(NULL_CUDA)
	$(call say,CXX,$@)
	$(Q)$(CXX) -std=c++17 -O1 -isystem $(MEMLEAK_ENVS)/libtorch-$*/include \
		-isystem $(TORCH)/$(CONDA_CUDA_HEADERS) $< -L$(MEMLEAK_ENVS)/libtorch-$*/lib -lc10_cuda -lc10 \
		-Wl,-rpath,$(MEMLEAK_ENVS)/libtorch-$*/lib,--allow-shlib-undefined -o $@

TORCH_DOUBLES := $(NULL_CUDA) $(DOUBLES)/torch/libcuda.so $(DOUBLES)/torch/libsleeping_pool.so \
	$(OLD_TORCHES:$(MEMLEAK_ENVS)/libtorch-%=$(DOUBLES)/torch/allocator-%)

$(DOUBLES)/bfc-on-device: tests/workloads/bfc_on_device.cpp $(DOUBLES)/libcuda.so.1
	$(call say,CXX,$@)
	$(Q)$(CXX) -std=c++17 -g1 -DNDEBUG $(NVIDIA_INCLUDES) -isystem $(TENSORFLOW)/include \
		$(addprefix -isystem ,$(wildcard $(TENSORFLOW)/lib/python3.??/site-packages/tensorflow/include)) \
		$^ -L$(TENSORFLOW)/lib -ltensorflow_framework -Wl,-rpath,$(TENSORFLOW)/lib -o $@

%/cuda-driver: tests/workloads/cuda_driver.c $(DOUBLE_HEADERS)
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(DOUBLE_CFLAGS) $< -ldl -o $@

doubles: $(NVML_DOUBLES) $(addprefix $(DOUBLES)/,libcuda.so.1 cuda-driver) \
	$(if $(wildcard $(TORCH)/lib/libc10_cuda.so),$(TORCH_DOUBLES)) \
	$(if $(wildcard $(TENSORFLOW)/lib/libtensorflow_framework.so),$(DOUBLES)/bfc-on-device)

test-programs: doubles
$(BUILD)/unit/test_nvml $(BUILD)/unit/test_gpu_tracker: | $(NVML_DOUBLES)
