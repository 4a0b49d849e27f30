# Test doubles of NVIDIA's libraries, and the workload that calls the driver. They compile against
# NVIDIA's headers where those are installed.
MEMLEAK_ENVS ?= /var/cache/memleak-gpu/envs
CUDA_HOME ?= /usr/local/cuda
LIBTORCH := $(MEMLEAK_ENVS)/libtorch-cuda
TENSORFLOW := $(MEMLEAK_ENVS)/tensorflow
CONDA_CUDA_HEADERS := targets/x86_64-linux/include
NVIDIA_INCLUDES := $(addprefix -isystem ,$(wildcard $(CUDA_HOME)/include \
	$(MEMLEAK_ENVS)/cuda-compat/$(CONDA_CUDA_HEADERS) $(LIBTORCH)/$(CONDA_CUDA_HEADERS)))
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

$(DOUBLES)/libcudart.so.12: tests/doubles/libcudart_double.c $(DOUBLES)/libcuda.so.1
	$(call link_double,-Xlinker --default-symver)

$(DOUBLES)/libnvidia-ml.so.1: tests/doubles/nvml_double.c $(DOUBLE_HEADERS)
	$(call link_double)

$(DOUBLES)/libnvidia-ml-old.so: tests/doubles/nvml_double.c $(DOUBLE_HEADERS)
	$(call link_double,-DOLD_DRIVER)

$(DOUBLES)/libtorch_allocator.so: tests/doubles/torch_allocator.cpp
	$(call say,CXX,$@)
	@mkdir -p $(@D)
	$(Q)$(CXX) -std=c++17 -O1 -shared -fPIC -isystem $(LIBTORCH)/include \
		-isystem $(LIBTORCH)/$(CONDA_CUDA_HEADERS) $< -L$(LIBTORCH)/lib -lc10_cuda -lc10 \
		-Wl,-rpath,$(LIBTORCH)/lib -o $@

# Under site-packages, its frames count as a library's.
$(DOUBLES)/site-packages/torch.py: tests/doubles/torch_double.py $(DOUBLES)/libtorch_allocator.so
	$(Q)install -D -m 644 $< $@

$(DOUBLES)/bfc-on-device: tests/workloads/bfc_on_device.cpp $(DOUBLES)/libcuda.so.1
	$(call say,CXX,$@)
	$(Q)$(CXX) -std=c++17 -g1 -DNDEBUG $(NVIDIA_INCLUDES) -isystem $(TENSORFLOW)/include \
		$(addprefix -isystem ,$(wildcard $(TENSORFLOW)/lib/python3.??/site-packages/tensorflow/include)) \
		$^ -L$(TENSORFLOW)/lib -ltensorflow_framework -Wl,-rpath,$(TENSORFLOW)/lib -o $@

%/cuda-driver: tests/workloads/cuda_driver.c $(DOUBLE_HEADERS)
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(DOUBLE_CFLAGS) $< -ldl -o $@

doubles: $(NVML_DOUBLES) $(addprefix $(DOUBLES)/,libcuda.so.1 libcudart.so.12 cuda-driver) \
	$(if $(wildcard $(LIBTORCH)/lib/libc10_cuda.so),$(DOUBLES)/site-packages/torch.py) \
	$(if $(wildcard $(TENSORFLOW)/lib/libtensorflow_framework.so),$(DOUBLES)/bfc-on-device)

test-programs: doubles
$(BUILD)/unit/test_nvml $(BUILD)/unit/test_gpu_tracker: | $(NVML_DOUBLES)
