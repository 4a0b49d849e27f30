/*
 * Follows an eager tensor to its data:
 *
 *   EagerTensor -> TensorHandle -> [ResourceHandle -> Var ->] [SubBuffer ->] buffer
 *
 * The first step in brackets is for a variable, and the second for a slice. A TensorHandle also
 * keeps a copy, called a mirror, on each other device where an operation has used it.
 */
#include "runtime/tensorflow/tensor.h"

#include "runtime/tensorflow/buffer.h"

#define MAX_WRAPPER_BYTES 256
#define HANDLE_BYTES 512
#define RESOURCE_HANDLE_BYTES 256
/* A Tensor ends within this many words of where the search for it starts. */
#define TENSOR_SEARCH_WORDS 12
#define MAX_MIRRORS 64

/* The members of every TensorBuffer, and the next one, whose meaning depends on its class. */
#define BUFFER_DATA_OFFSET 16
#define BUFFER_OWN_OFFSET 24

static struct address_range data_of_buffer(const struct cxx_reader *reader, u64 buffer)
{
	if (cxx_class_contains(reader, buffer, "tensorflow::SubBuffer<"))
		buffer = cxx_word_at(reader, buffer + BUFFER_OWN_OFFSET);
	u8 element_bytes = reader->class_at(reader->context, buffer).element_bytes;

	if (element_bytes)
		return tensorflow_buffer_data(reader->memory, buffer, element_bytes);
	/* These two hold the results of functions that XLA has compiled. */
	if (!cxx_class_ends_in(reader, buffer, "::XlaTensorBuffer") &&
	    !cxx_class_ends_in(reader, buffer, "::PjRtTensorBuffer"))
		return (struct address_range){0};
	u64 start = cxx_word_at(reader, buffer + BUFFER_DATA_OFFSET);

	return (struct address_range){start,
				      start + cxx_word_at(reader, buffer + BUFFER_OWN_OFFSET)};
}

/*
 * Adds the data of the first Tensor from `address` on. A Tensor ends in its number of elements and
 * its buffer. Returns the buffer instead if it has a resource's handle, and else 0.
 */
static u64 list_tensor(const struct cxx_reader *reader, u64 address, GArray *buffers)
{
	g_auto(CxxObject) object =
		cxx_object_read(reader->memory, address, TENSOR_SEARCH_WORDS * WORD_BYTES);

	for (u32 at = 1; at < object.count; at++) {
		u64 element_count = object.words[at - 1], buffer = object.words[at];

		if (element_count == 1 &&
		    cxx_class_ends_in(reader, buffer, "::Buffer<tensorflow::ResourceHandle>"))
			return buffer;
		struct address_range data = data_of_buffer(reader, buffer);

		if (data.start < data.end && element_count &&
		    element_count <= data.end - data.start) {
			g_array_append_val(buffers, data);
			break;
		}
	}
	return 0;
}

/* A ResourceHandle's resource follows the flag of a std::optional. */
static void list_variable(const struct cxx_reader *reader, u64 buffer, GArray *buffers)
{
	g_auto(CxxObject) handle =
		cxx_object_read(reader->memory, cxx_word_at(reader, buffer + BUFFER_DATA_OFFSET),
				RESOURCE_HANDLE_BYTES);

	for (u32 at = 0;
	     (at = cxx_find_member(reader, &handle, at + 1, "tensorflow::Var")) < handle.count;) {
		if ((u8)handle.words[at - 1] <= 1) {
			list_tensor(reader, handle.words[at], buffers);
			return;
		}
	}
}

/* A node of the std::unordered_map of mirrors has the next node, a device and a Tensor. */
static void list_mirrors(const struct cxx_reader *reader, u64 node, GArray *buffers)
{
	for (u32 i = 0; i < MAX_MIRRORS &&
			cxx_class_ends_in(reader, cxx_word_at(reader, node + WORD_BYTES), "Device");
	     i++, node = cxx_word_at(reader, node))
		list_tensor(reader, node + 2 * WORD_BYTES, buffers);
}

/* A TensorHandle's mirrors come before its context, and its own Tensor after. */
void tensorflow_list_buffers(const struct cxx_reader *reader, struct address_range tensor,
			     GArray *buffers)
{
	g_auto(CxxObject) wrapper = cxx_object_read(
		reader->memory, tensor.start, MIN(tensor.end - tensor.start, MAX_WRAPPER_BYTES));
	u64 address = cxx_member(&wrapper,
				 cxx_find_member(reader, &wrapper, 0, "tensorflow::TensorHandle"));

	if (!address)
		return;
	g_auto(CxxObject) handle = cxx_object_read(reader->memory, address, HANDLE_BYTES);
	u32 context = cxx_find_member(reader, &handle, 1, "tensorflow::EagerContext");

	if (context == handle.count)
		return;
	u64 resource = list_tensor(reader, address + context * WORD_BYTES, buffers);

	if (resource)
		list_variable(reader, resource, buffers);
	/* A map's first node lies between its number of buckets and its number of items. */
	for (u32 at = 1; at + 1 < context; at++)
		if (handle.words[at + 1] && handle.words[at + 1] <= handle.words[at - 1] &&
		    handle.words[at + 1] <= MAX_MIRRORS)
			list_mirrors(reader, handle.words[at], buffers);
}
