// This extension serves every platform. It bakes in pto-isa, and nothing of CANN.
#include <Python.h>

#include <pto/pto-inst.hpp>

static PyObject *tiles_for(PyObject *, PyObject *elements) {
  long count = PyLong_AsLong(elements);
  return PyErr_Occurred() ? nullptr : PyLong_FromLong((count + PTO_VALUE - 1) / PTO_VALUE);
}

static PyMethodDef methods[] = {{"tiles_for", tiles_for, METH_O, "How many tiles hold that many elements."}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", nullptr, 0, methods};

PyMODINIT_FUNC PyInit__core() { return PyModule_Create(&module); }
