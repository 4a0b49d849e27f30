/* Reads where the data of a TensorFlow eager tensor or variable lies, on the host or on GPUs. */
#pragma once

#include "runtime/cxx/members.h"

/* The name of the Python type of every eager tensor, the handle of a tf.Variable included. */
#define TENSORFLOW_TENSOR_TYPE "tensorflow.python.framework.ops.EagerTensor"

/*
 * Appends a struct address_range to `buffers` for each buffer that the Python object `tensor`
 * keeps. It appends none for a release whose layout is not recognised.
 */
void tensorflow_list_buffers(const struct cxx_reader *reader, struct address_range tensor,
			     GArray *buffers);
