#include <Python.h>

// PTO_VALUE comes from the stand-in for pto-isa that examples/standin.py makes.
#include <pto/pto-inst.hpp>

static PyObject *tile_size(PyObject *, PyObject *) { return PyLong_FromLong(PTO_VALUE); }

static PyMethodDef methods[] = {{"tile_size", tile_size, METH_NOARGS, "The size of a tile."}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "runtime", nullptr, 0, methods};

// CMakeLists.txt defines INIT, since each platform's module has a name of its own.
PyMODINIT_FUNC INIT() { return PyModule_Create(&module); }
