/* The `Stream` of stream.py, in C. It keeps to the stable ABI, so one build loads in any CPython from 3.11 on. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <structmember.h>

/* Public, and the same in every version, but left out of the limited headers. */
PyAPI_FUNC(void) PyEval_SetTrace(int (*)(PyObject *, PyFrameObject *, int, PyObject *), PyObject *);
PyAPI_DATA(PyTypeObject) PyFrame_Type;
enum { ON_CALL, ON_EXCEPTION, ON_LINE, ON_RETURN };

enum { CALL, RETURN, RAISE, UNWIND, FIRST_LINE };
enum { FEWEST_SLOTS = 8, MOST_SLOTS = 1 << 15, MOST_FRAMES = 32, MORE_DEPTH = 100 };

typedef struct {
    uint32_t *items;
    size_t length, room;
} Numbers;

/* A code object and its `Function`, unpacked. The observer keeps the function alive. */
typedef struct {
    PyObject *code, *function /* NULL for a library's. */, *copied;
    int *left;
    const char *watched;
    unsigned base, first_line, size;
    int is_resumable;
} Slot;

typedef struct {
    PyFrameObject *frame;
    Slot slot;
} Running;

typedef struct {
    PyObject_HEAD
    PyObject *observer, *raised, *followed, *first_calls, *f_locals;
    PyObject *f_trace; /* The descriptor, which is quicker than a lookup by name. */
    descrgetfunc get;
    descrsetfunc set;
    Py_ssize_t number, position, stop;
    Numbers events, resumed;
    Slot *slots; /* A hash table, by the code's address. */
    size_t slot_count, slots_used;
    Running stack[MOST_FRAMES]; /* The innermost frames. It only saves looking them up, so it may be emptied. */
    size_t depth;
} Stream;

static int append(Numbers *numbers, size_t number) {
    if (numbers->length == numbers->room) {
        size_t room = numbers->room ? 2 * numbers->room : 64;
        uint32_t *items = realloc(numbers->items, room * sizeof *items);
        if (!items) {
            PyErr_NoMemory();
            return -1;
        }
        numbers->items = items;
        numbers->room = room;
    }
    numbers->items[numbers->length++] = (uint32_t)number;
    return 0;
}

/* The observer gets its own room on the stack, so that a RecursionError is recorded like any other.
   Only in the main thread, since all share the limit. No collection starts in it, whose finalizers would be missed. */
static PyObject *tell(Stream *self, const char *method, const char *format, ...) {
    va_list given;
    va_start(given, format);
    PyObject *arguments = Py_VaBuildValue(format, given);
    va_end(given);
    PyObject *bound = arguments ? PyObject_GetAttrString(self->observer, method) : NULL, *result = NULL;
    if (bound) {
        int limit = Py_GetRecursionLimit(), is_raised = self->number == 0 && limit <= INT_MAX - MORE_DEPTH;
        if (is_raised)
            Py_SetRecursionLimit(limit + MORE_DEPTH);
        int was_collecting = self->number == 0 && PyGC_Disable();
        result = PyObject_CallObject(bound, arguments);
        if (was_collecting)
            PyGC_Enable();
        if (is_raised && Py_GetRecursionLimit() == limit + MORE_DEPTH)
            Py_SetRecursionLimit(limit);
    }
    Py_XDECREF(bound);
    Py_XDECREF(arguments);
    return result;
}

/* These two release the result of `tell`, and give -1 for an error. */
static int status_of(PyObject *result) {
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static long number_in(PyObject *result) {
    long number = result ? PyLong_AsLong(result) : -1;
    Py_XDECREF(result);
    return number;
}

static void free_slots(Slot *slots, size_t count) {
    for (size_t index = 0; index < count; index++)
        Py_XDECREF(slots[index].code);
    free(slots);
}

/* A full table starts anew, so a program that makes code without end does not fill the memory. */
static int renew_slots(Stream *self, size_t count) {
    Slot *old = self->slots, *slots = calloc(count, sizeof *slots);
    size_t old_count = self->slot_count;
    if (!slots) {
        PyErr_NoMemory();
        return -1;
    }
    self->slots = slots;
    self->slot_count = count;
    self->slots_used = 0;
    free_slots(old, old_count);
    return 0;
}

static Slot *slot_for(Stream *self, PyObject *code) {
    size_t index = (uint64_t)(uintptr_t)code * 0x9E3779B97F4A7C15u >> 40, mask = self->slot_count - 1;
    while (self->slots[index & mask].code && self->slots[index & mask].code != code)
        index++;
    return &self->slots[index & mask];
}

static int unpack(PyObject *function, Slot *slot) {
    Py_buffer left;
    PyObject *name, *watched; /* Not with `y#`, which the headers of 3.13 compile to a call that fails in 3.12. */
    if (!PyArg_ParseTuple(function, "IIpO!Uw*S", &slot->base, &slot->first_line, &slot->is_resumable,
                          &PyTuple_Type, &slot->copied, &name, &left, &watched))
        return -1;
    slot->function = function;
    slot->watched = PyBytes_AsString(watched);
    slot->left = left.buf; /* The array never changes its size. */
    slot->size = (unsigned)Py_MIN(PyBytes_Size(watched), left.len / (Py_ssize_t)sizeof(int));
    PyBuffer_Release(&left);
    return 0;
}

static Slot *add_slot(Stream *self, PyObject *code) {
    Slot made = {.code = code};
    PyObject *function = tell(self, "function_of", "(O)", code);
    int failed = !function || (function != Py_None && unpack(function, &made));
    Py_XDECREF(function);
    if (failed)
        return NULL;
    if (2 * self->slots_used >= self->slot_count && renew_slots(self, Py_MIN(8 * self->slot_count, MOST_SLOTS)))
        return NULL;
    Slot *slot = slot_for(self, Py_NewRef(code));
    *slot = made;
    self->slots_used++;
    return slot;
}

static Slot *push(Stream *self, PyFrameObject *frame) {
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    Py_DECREF(code); /* The frame holds it. */
    Slot *slot = slot_for(self, code);
    if (!slot->code && !(slot = add_slot(self, code)))
        return NULL;
    self->depth %= MOST_FRAMES;
    self->stack[self->depth] = (Running){frame, *slot};
    return &self->stack[self->depth++].slot;
}

/* As with a tracer in Python, `f_trace` marks the frames whose call was recorded. */
static int was_entered(Stream *self, PyFrameObject *frame) {
    PyObject *tracer = self->get(self->f_trace, (PyObject *)frame, NULL);
    Py_XDECREF(tracer);
    return tracer ? tracer != Py_None : -1;
}

static int note_resumable(Stream *self, PyFrameObject *frame) {
    int failed, is_again = was_entered(self, frame);
    /* Its address as a string, since two numbers cannot be compared at the recursion limit. */
    PyObject *key = is_again < 0 ? NULL : PyUnicode_DecodeLatin1((const char *)&frame, sizeof frame, NULL);
    if (!key)
        return -1;
    PyObject *first = is_again ? PyDict_GetItem(self->first_calls, key) : NULL;
    if (first) {
        failed = append(&self->resumed, self->number) || append(&self->resumed, self->position) ||
                 append(&self->resumed, PyLong_AsSsize_t(first));
    } else {
        first = PyLong_FromSsize_t(self->position);
        failed = !first || PyDict_SetItem(self->first_calls, key, first);
        Py_XDECREF(first);
    }
    Py_DECREF(key);
    return -failed;
}

static int on_call(Stream *self, PyFrameObject *frame) {
    Slot *own = push(self, frame);
    if (!own || !own->function)
        return own ? 0 : -1;
    if ((own->is_resumable && note_resumable(self, frame)) ||
        self->set(self->f_trace, (PyObject *)frame, (PyObject *)self) ||
        append(&self->events, own->base + CALL))
        return -1;
    self->position++;
    return 0;
}

static int holds(PyObject *frames, PyFrameObject *frame) {
    return PyDict_Size(frames) && PyDict_GetItem(frames, (PyObject *)frame);
}

/* Before 3.13, reading `f_locals` leaves a copy in the frame, which keeps objects alive and adds to their references. */
static int release_locals(Stream *self, PyFrameObject *frame, PyObject *names) {
    PyObject *copy = PyTuple_Size(names) ? PyObject_GetAttr((PyObject *)frame, self->f_locals) : Py_NewRef(Py_None);
    int failed = 0, is_ours = copy && PyDict_CheckExact(copy) && Py_REFCNT(copy) == 2; /* Else the program has it too. */
    for (Py_ssize_t index = 0; is_ours && !failed && index < PyTuple_Size(names); index++) {
        PyObject *name = PyTuple_GetItem(names, index);
        failed = PyDict_GetItem(copy, name) && PyDict_DelItem(copy, name);
    }
    return status_of(copy) || failed ? -1 : 0;
}

static int on_event(Stream *self, PyFrameObject *frame, int what, PyObject *argument, int is_direct) {
    if (!self->depth || self->stack[self->depth - 1].frame != frame) {
        self->depth = 0;
        Slot *slot = push(self, frame);
        int is_entered = slot ? was_entered(self, frame) : -1;
        if (is_entered < 0)
            return -1;
        slot->function = is_entered ? slot->function : NULL;
    }
    const Slot *own = &self->stack[self->depth - 1].slot;
    self->depth -= what == ON_RETURN;
    if (!own->function)
        return 0;
    long place = RETURN;
    if (what == ON_LINE) {
        place = FIRST_LINE + (long)PyFrame_GetLineNumber(frame) - own->first_line;
        if (place < FIRST_LINE)
            return 0;
    } else if (what == ON_EXCEPTION) {
        place = status_of(tell(self, "note_exception", "(OOO)", self, frame, argument)) ? -1 : RAISE;
    } else if (holds(self->raised, frame)) {
        place = number_in(tell(self, "leave", "(OO)", self, frame));
    }
    if (place < 0 || place >= own->size)
        return PyErr_Occurred() ? -1 : 0;
    if (append(&self->events, own->base + place))
        return -1;
    self->position++;
    int *left = &own->left[place], is_sampled = --*left <= 0;
    if (is_sampled &&
        (*left = number_in(tell(self, "sample", "(OOOlO)", self, frame, own->function, place, argument))) < 0)
        return -1;
    int is_visited = self->followed != Py_None &&
                     (own->watched[place] || self->position > self->stop || holds(self->followed, frame));
    long has_read = is_visited ? number_in(tell(self, "visit", "(OOlO)", frame, own->function, place, argument)) : 0;
    if (has_read < 0)
        return -1;
    /* After a tracer in Python, the copy is written back to the variables. */
    return (is_sampled || has_read) && is_direct ? release_locals(self, frame, own->copied) : 0;
}

static int handle(Stream *self, PyFrameObject *frame, int what, PyObject *argument, int is_direct) {
    if (what > ON_RETURN)
        return 0;
    if (!(what == ON_CALL ? on_call(self, frame) : on_event(self, frame, what, argument, is_direct)))
        return 0;
    /* Python drops a tracer that fails, since its events would no longer pair up. */
    PyObject *kind, *error, *traceback;
    PyErr_Fetch(&kind, &error, &traceback);
    PyEval_SetTrace(NULL, NULL);
    PyErr_Restore(kind, error, traceback);
    return -1;
}

static int trace(PyObject *object, PyFrameObject *frame, int what, PyObject *argument) {
    return handle((Stream *)object, frame, what, argument ? argument : Py_None, 1);
}

static PyObject *install(PyObject *object, PyObject *unused) {
    ((Stream *)object)->depth = 0;
    PyEval_SetTrace(trace, object);
    return Py_NewRef(object);
}

/* It is called as a Python tracer once the program has put it back with `sys.settrace`, as doctest does. */
static PyObject *call(PyObject *object, PyObject *arguments, PyObject *named) {
    static const char *const names[] = {"call", "exception", "line", "return"};
    PyObject *frame, *argument;
    const char *event;
    if (!PyArg_ParseTuple(arguments, "O!sO", &PyFrame_Type, &frame, &event, &argument))
        return NULL;
    int what = ON_CALL;
    while (what <= ON_RETURN && strcmp(event, names[what]))
        what++;
    ((Stream *)object)->depth = 0;
    PyObject *gettrace = what == ON_CALL ? PySys_GetObject("gettrace") : NULL;
    PyObject *tracer = gettrace ? PyObject_CallNoArgs(gettrace) : Py_NewRef(Py_None);
    if (tracer == object) /* And not one that passes its events on to this. */
        PyEval_SetTrace(trace, object);
    if (status_of(tracer))
        return NULL;
    return handle((Stream *)object, (PyFrameObject *)frame, what, argument, 0) ? NULL : Py_NewRef(Py_None);
}

static PyObject *take(PyObject *object, PyObject *unused) {
    Numbers *events = &((Stream *)object)->events, *resumed = &((Stream *)object)->resumed;
    PyObject *both = Py_BuildValue("(NN)", PyBytes_FromStringAndSize((char *)events->items, 4 * events->length),
                                   PyBytes_FromStringAndSize((char *)resumed->items, 4 * resumed->length));
    if (both)
        events->length = resumed->length = 0;
    return both;
}

static void release(PyObject *object) {
    Stream *self = (Stream *)object;
    PyTypeObject *type = Py_TYPE(object);
    free_slots(self->slots, self->slot_count);
    free(self->events.items);
    free(self->resumed.items);
    PyObject *held[] = {self->observer, self->raised, self->followed, self->first_calls, self->f_trace, self->f_locals};
    for (size_t index = 0; index < sizeof held / sizeof *held; index++)
        Py_XDECREF(held[index]);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *named) {
    PyObject *observer;
    Py_ssize_t number;
    if (!PyArg_ParseTuple(arguments, "On", &observer, &number))
        return NULL;
    Stream *self = (Stream *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->observer = Py_NewRef(observer);
    self->number = number;
    self->stop = PY_SSIZE_T_MAX;
    if (!(self->raised = PyObject_GetAttrString(observer, "raised")) ||
        !(self->followed = PyObject_GetAttrString(observer, "followed")) ||
        !(self->first_calls = PyDict_New()) ||
        !(self->f_locals = PyUnicode_InternFromString("f_locals")) ||
        !(self->f_trace = PyObject_GetAttrString((PyObject *)&PyFrame_Type, "f_trace")) ||
        !(self->get = PyType_GetSlot(Py_TYPE(self->f_trace), Py_tp_descr_get)) ||
        !(self->set = PyType_GetSlot(Py_TYPE(self->f_trace), Py_tp_descr_set)) || renew_slots(self, FEWEST_SLOTS))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyMethodDef methods[] = {{"install", install, METH_NOARGS}, {"take", take, METH_NOARGS}, {NULL}};
static PyMemberDef members[] = {
    {"number", T_PYSSIZET, offsetof(Stream, number), READONLY},
    {"position", T_PYSSIZET, offsetof(Stream, position), READONLY},
    {"stop", T_PYSSIZET, offsetof(Stream, stop), 0},
    {NULL},
};
static PyType_Slot parts[] = {
    {Py_tp_new, create},      {Py_tp_dealloc, release}, {Py_tp_call, call},
    {Py_tp_methods, methods}, {Py_tp_members, members}, {0},
};
static PyType_Spec specification = {"compiled_stream.Stream", sizeof(Stream), 0, Py_TPFLAGS_DEFAULT, parts};

static int fill(PyObject *module) {
    PyObject *type = PyType_FromSpec(&specification);
    int failed = !type || PyModule_AddObjectRef(module, "Stream", type);
    Py_XDECREF(type);
    return -failed;
}

static PyModuleDef_Slot steps[] = {{Py_mod_exec, fill}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "compiled_stream", .m_slots = steps};

PyMODINIT_FUNC PyInit_compiled_stream(void) { return PyModuleDef_Init(&definition); }
