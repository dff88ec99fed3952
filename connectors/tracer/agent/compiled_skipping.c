/* Suspends tracing in the main thread while only frames that need none are running. Tracing slows all code by half.

   The frame evaluation hook of PEP 523 sees each frame begin. It is off while one is traced, since it slows calls.
   It is no part of the stable ABI, so its functions are weak symbols, and skipping.py names the versions to use it in. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <unistd.h>

typedef PyObject *Evaluate(PyThreadState *, void *frame, int is_throwing);
#define WEAK __attribute__((weak))
WEAK Evaluate _PyEval_EvalFrameDefault;
WEAK Evaluate *_PyInterpreterState_GetEvalFrameFunc(PyInterpreterState *);
WEAK void _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState *, Evaluate *);
WEAK void PyThreadState_EnterTracing(PyThreadState *); /* Inside a tracer nothing is traced, so this suspends it. */
WEAK void PyThreadState_LeaveTracing(PyThreadState *);
WEAK PyObject *PyUnstable_InterpreterFrame_GetCode(void *frame);

/* With the hook, each call takes room on the C stack. So it is off in deep recursion, and once another thread runs. */
enum { MOST_DEPTH = 200, CODE_IN_A_FRAME_OF_3_11 = 4 };

static PyThreadState *main_thread;
static pid_t process;
static PyObject *is_skipped, *decided /* Its answers, by file. */, *co_filename;
static int depth, is_suspended, is_asking, is_over;
static Evaluate evaluate;

/* Another program's hook, such as torch.compile's, is left alone. */
static int replace_hook(Evaluate *old, Evaluate *new) {
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    if (_PyInterpreterState_GetEvalFrameFunc(interpreter) != old)
        return 0;
    _PyInterpreterState_SetEvalFrameFunc(interpreter, new);
    return 1;
}

static void suspend(void) {
    if (!is_over && !is_suspended && (is_suspended = replace_hook(_PyEval_EvalFrameDefault, evaluate)))
        PyThreadState_EnterTracing(main_thread);
}

static void resume(PyThreadState *running) {
    if (!is_suspended)
        return;
    is_suspended = 0;
    replace_hook(evaluate, _PyEval_EvalFrameDefault);
    if (running == main_thread || getpid() == process) /* A child has only the thread that forked it. */
        PyThreadState_LeaveTracing(main_thread);
}

/* -1 for an error. */
static int skips(void *frame) {
    PyObject *code = PyUnstable_InterpreterFrame_GetCode ? PyUnstable_InterpreterFrame_GetCode(frame)
                                                         : Py_NewRef(((PyObject **)frame)[CODE_IN_A_FRAME_OF_3_11]);
    PyObject *file = PyObject_GetAttr(code, co_filename);
    Py_DECREF(code);
    if (!file)
        return -1;
    PyObject *answer = Py_XNewRef(PyDict_GetItemWithError(decided, file));
    if (!answer && !PyErr_Occurred()) {
        is_asking = 1;
        answer = PyObject_CallFunctionObjArgs(is_skipped, file, NULL);
        is_asking = 0;
        if (answer && PyDict_SetItem(decided, file, answer))
            Py_CLEAR(answer);
    }
    int found = answer ? answer == Py_True : -1;
    Py_XDECREF(answer);
    Py_DECREF(file);
    return found;
}

static PyObject *evaluate(PyThreadState *thread, void *frame, int is_throwing) {
    if (thread != main_thread) {
        is_over = 1;
        resume(thread);
    }
    if (!is_suspended || is_asking)
        return _PyEval_EvalFrameDefault(thread, frame, is_throwing);
    int found = is_throwing || is_over || depth >= MOST_DEPTH ? 0 : skips(frame);
    if (found <= 0)
        resume(thread);
    depth++;
    PyObject *result = _PyEval_EvalFrameDefault(thread, frame, is_throwing || found < 0);
    depth--;
    if (found <= 0)
        suspend();
    return result;
}

static PyObject *start(PyObject *module, PyObject *decide) {
    int has_hook = _PyEval_EvalFrameDefault && _PyInterpreterState_GetEvalFrameFunc &&
                   _PyInterpreterState_SetEvalFrameFunc && PyThreadState_EnterTracing && PyThreadState_LeaveTracing;
    if (has_hook && !main_thread) {
        if (!(decided = PyDict_New()) || !(co_filename = PyUnicode_InternFromString("co_filename")))
            return NULL;
        is_skipped = Py_NewRef(decide);
        main_thread = PyThreadState_Get();
        process = getpid();
        suspend();
    }
    return Py_NewRef(Py_None);
}

static PyObject *stop(PyObject *module, PyObject *unused) {
    is_over = 1;
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {{"start", start, METH_O}, {"stop", stop, METH_NOARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "compiled_skipping", .m_methods = methods};

PyMODINIT_FUNC PyInit_compiled_skipping(void) { return PyModuleDef_Init(&definition); }
