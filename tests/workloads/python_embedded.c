/* Python from a shared library. Built without PIE, it holds its own copy of PyCode_Type. */
extern char PyCode_Type[];
int Py_BytesMain(int argc, char **argv);

static volatile char type_byte;

int main(int argc, char **argv)
{
	type_byte = PyCode_Type[0];
	return Py_BytesMain(argc, argv);
}
