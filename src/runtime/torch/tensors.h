/*
 * Reads PyTorch's tensors, 1.13 and later, from another process. A Python tensor points to a
 * TensorImpl. That points to a storage, which views share, and to an AutogradMeta ("meta"), which
 * has the gradient and the autograd node that made the tensor. Each object is recognised by its C++
 * class, and its members by the invariants that they must satisfy. Nothing here reads a tensor's
 * data, because that could migrate it between the host and the GPU.
 */
#pragma once

#include "runtime/cpython/layout.h"
#include "runtime/cxx/classes.h"
#include "runtime/shape.h"

enum torch_part {
	TORCH_NONE,
	TORCH_TENSOR,
	TORCH_STORAGE,
	TORCH_META,
	TORCH_NODE,
	TORCH_LEAF_NODE, /* AccumulateGrad; its parameter does not keep it alive */
};

enum torch_part torch_part_of(const struct cxx_class *class);
/* Whether a Python type of that name is the base of all tensors. */
bool torch_is_tensor_type(const char *name);
/* The TensorImpl that a Python tensor keeps alive, or 0. */
u64 torch_tensor_of_object(const struct remote *from, const struct cpython_layout *layout,
			   u64 object);
/* Returns the reference count of a TensorImpl or a storage. */
u32 torch_reference_count(const struct remote *from, u64 address);

struct torch_links {
	u64 storage, meta; /* either may be 0 */
	u64 others[4];     /* words that may point to its version counter or its Python object */
};

struct torch_links torch_read_links(const struct remote *from, u64 tensor);
bool torch_read_shape(const struct remote *from, u64 tensor, struct array_shape *out);

/* The pointers in an AutogradMeta. Each may be 0. */
struct torch_history {
	u64 gradient, node;
	u64 leaf_nodes[2]; /* one of these is a weak pointer to its AccumulateGrad node */
};

struct torch_history torch_read_history(const struct remote *from, u64 meta);

static inline bool torch_history_has_leaf(struct torch_history history, u64 node)
{
	return history.leaf_nodes[0] == node || history.leaf_nodes[1] == node;
}

struct torch_storage {
	u64 data, size_bytes;
	u64 context; /* its deleter's argument, which may keep another library's array alive */
	s32 ordinal; /* the CUDA ordinal of its GPU, or -1 on the host */
};

/* Returns false if the storage has no data, or is neither on the host nor on a CUDA GPU. */
bool torch_read_storage(const struct remote *from, u64 storage, struct torch_storage *out);
