/* The plugin boundary of Etalon. MIT OR Apache-2.0.
 *
 * Generated from src/abi.rs by `cargo xtask generate`; do not edit.
 *
 * A plugin is a shared library that defines `etalon_query`. A published table never changes, so a
 * plugin that was built with this header keeps working in every later release. */

#ifndef ETALON_H
#define ETALON_H

#include <stddef.h>
#include <stdint.h>

#define ETALON_CORE_1 "core.1"
#define ETALON_TIMER_1 "timer.1"
#define ETALON_TRACE_1 "trace.1"
#define ETALON_MODEL_1 "model.1"
#define ETALON_SUPPORT_1 "support.1"
#define ETALON_CONVOLUTION_1 "convolution.1"

/**
 * Returns the table of that name, which must last for ever, or NULL for any name that the plugin
 * does not know. Compare the whole name.
 */
#ifdef __cplusplus
extern "C"
#endif
__attribute__((visibility("default"))) const void *etalon_query(const char *name);

/**
 * How a call ended. The host takes any value that it does not know as an error.
 */
typedef uint32_t EtalonStatus;
/**
 * The call did what was asked.
 */
#define ETALON_STATUS_OK 0
/**
 * The call failed.
 */
#define ETALON_STATUS_ERROR 1
/**
 * The backend does not implement this op, dtype, operand or attribute.
 */
#define ETALON_STATUS_UNSUPPORTED 2
/**
 * The backend cannot run on this machine: no driver, library or device.
 */
#define ETALON_STATUS_UNAVAILABLE 3
/**
 * An option is unknown, or its value is malformed.
 */
#define ETALON_STATUS_BAD_OPTION 4
/**
 * The device has too little memory.
 */
#define ETALON_STATUS_OUT_OF_MEMORY 5

/**
 * What sort of processor a device is.
 */
typedef uint32_t EtalonDeviceKind;
/**
 * The host's own processors, by whatever API.
 */
#define ETALON_DEVICE_KIND_CPU 1
/**
 * A graphics processor.
 */
#define ETALON_DEVICE_KIND_GPU 2
/**
 * Anything else.
 */
#define ETALON_DEVICE_KIND_OTHER 3

/**
 * How a plugin answers with text. The host copies each string at once. Use a reply only during
 * the call that received it, and on that thread.
 */
typedef struct EtalonReply {
  /**
   * The host's own.
   */
  void *context;
  /**
   * In `describe`: offers a backend.
   */
  void (*backend)(const struct EtalonReply *reply,
                  const char *name,
                  const char *version,
                  const char *about);
  /**
   * In `devices`: lists a device. `memory_bytes` is 0 where it is unknown or the host's.
   */
  void (*device)(const struct EtalonReply *reply,
                 const char *name,
                 EtalonDeviceKind kind,
                 uint64_t memory_bytes);
  /**
   * In `open`: records a fact with the run. The host reads these: `threads` is the count in
   * effect; `device` names the device in use, `device_kind` is `cpu`, `gpu` or `other`, and
   * `cache_bytes` is the size of that device's largest cache; `library` is a file to hash;
   * `on_request` is a reason to leave the backend out of a run that does not name it; and
   * `model_format` is `onnx` if the backend takes models whole, through `model.1`.
   */
  void (*fact)(const struct EtalonReply *reply, const char *key, const char *value);
  /**
   * In any call: gives the reason for a status other than OK, and returns that status.
   */
  EtalonStatus (*fail)(const struct EtalonReply *reply, EtalonStatus status, const char *reason);
} EtalonReply;

/**
 * An option of a backend, as in `-b name:key=value`.
 */
typedef struct EtalonSetting {
  /**
   * The option's name.
   */
  const char *key;
  /**
   * Its value, as typed.
   */
  const char *value;
} EtalonSetting;

/**
 * Which field of an attribute holds its value.
 */
typedef uint32_t EtalonValueKind;
/**
 * `ints` has `count` values.
 */
#define ETALON_VALUE_KIND_INTS 1
/**
 * `reals` has `count` values.
 */
#define ETALON_VALUE_KIND_REALS 2
/**
 * `text` is a string.
 */
#define ETALON_VALUE_KIND_TEXT 3

/**
 * A named parameter of a step. A scalar is a list of one.
 */
typedef struct EtalonAttribute {
  /**
   * The attribute's name, such as `alpha`.
   */
  const char *name;
  /**
   * Which of the last three fields is set; the others are null.
   */
  EtalonValueKind kind;
  /**
   * The length of `ints` or `reals`.
   */
  size_t count;
  /**
   * Integer values.
   */
  const int64_t *ints;
  /**
   * Real values, already rounded to the step's dtype.
   */
  const double *reals;
  /**
   * A word, such as `row`.
   */
  const char *text;
} EtalonAttribute;

/**
 * The type of a tensor's elements. More will come: answer "unsupported" to any other.
 */
typedef uint32_t EtalonDtype;
/**
 * IEEE 754 binary32.
 */
#define ETALON_DTYPE_F32 1
/**
 * IEEE 754 binary64.
 */
#define ETALON_DTYPE_F64 2
/**
 * Two binary32 values, the real part first.
 */
#define ETALON_DTYPE_C32 3
/**
 * Two binary64 values, the real part first.
 */
#define ETALON_DTYPE_C64 4
/**
 * A signed 32-bit integer.
 */
#define ETALON_DTYPE_I32 5
/**
 * A signed 64-bit integer.
 */
#define ETALON_DTYPE_I64 6
/**
 * One byte, 0 or 1.
 */
#define ETALON_DTYPE_BOOL 7
/**
 * IEEE 754 binary16.
 */
#define ETALON_DTYPE_F16 8
/**
 * bfloat16: the upper half of a binary32.
 */
#define ETALON_DTYPE_BF16 9
/**
 * A signed 8-bit integer.
 */
#define ETALON_DTYPE_I8 10
/**
 * ggml's `block_q8_0`: 32 weights in 34 bytes. In this and the other block formats, an element is a whole block,
 * so a tensor's last axis, its strides and its offset count blocks.
 */
#define ETALON_DTYPE_Q8_0 11
/**
 * ggml's `block_q4_0`: 32 weights in 18 bytes.
 */
#define ETALON_DTYPE_Q4_0 12
/**
 * ggml's `block_q5_0`: 32 weights in 22 bytes.
 */
#define ETALON_DTYPE_Q5_0 13
/**
 * ggml's `block_q4_K`: 256 weights in 144 bytes.
 */
#define ETALON_DTYPE_Q4_K 14
/**
 * ggml's `block_q5_K`: 256 weights in 176 bytes.
 */
#define ETALON_DTYPE_Q5_K 15
/**
 * ggml's `block_q6_K`: 256 weights in 210 bytes.
 */
#define ETALON_DTYPE_Q6_K 16
/**
 * ggml's `block_mxfp4`: 32 weights in 17 bytes.
 */
#define ETALON_DTYPE_MXFP4 17

/**
 * What a step does with a tensor, as a set of bits. Bits added later are safe to ignore.
 */
typedef uint32_t EtalonFlags;
/**
 * The step's result depends on the tensor's contents.
 */
#define ETALON_FLAGS_READ 1
/**
 * The step writes every element. No other operand of the step is in the same buffer.
 */
#define ETALON_FLAGS_WRITE 2
/**
 * Written before `prepare` and never changed, so it may be repacked ahead of time.
 */
#define ETALON_FLAGS_CONSTANT 4
/**
 * Seen only by the steps of this list, so it may take any layout.
 */
#define ETALON_FLAGS_INTERNAL 8
/**
 * CONSTANT, and nothing else reads its buffer once this step is prepared. A backend that has repacked it may
 * give that memory back.
 */
#define ETALON_FLAGS_DISCARDABLE 16

/**
 * An operand of a step. Element (i, j, ...) is `offset + i*strides[0] + j*strides[1] + ...`
 * elements into the buffer. The host has checked that all of them lie inside it. Whatever else is
 * in the buffer must stay as it is.
 */
typedef struct EtalonTensor {
  /**
   * The operand's name within the op, such as `a`.
   */
  const char *name;
  /**
   * What `alloc` returned.
   */
  void *buffer;
  /**
   * The type of the elements.
   */
  EtalonDtype dtype;
  /**
   * What the step does with them.
   */
  EtalonFlags flags;
  /**
   * The length of `shape` and `strides`.
   */
  size_t rank;
  /**
   * The size along each axis, which may be zero.
   */
  const size_t *shape;
  /**
   * The distance between neighbours along each axis, in elements. Zero broadcasts.
   */
  const ptrdiff_t *strides;
  /**
   * Where element (0, 0, ...) is, in elements.
   */
  size_t offset;
} EtalonTensor;

/**
 * One op, with its operands bound to buffers.
 */
typedef struct EtalonStep {
  /**
   * The op's name, such as `gemm`.
   */
  const char *op;
  /**
   * The length of `attributes`.
   */
  size_t attribute_count;
  /**
   * The op's parameters.
   */
  const struct EtalonAttribute *attributes;
  /**
   * The length of `operands`.
   */
  size_t operand_count;
  /**
   * The op's inputs and outputs.
   */
  const struct EtalonTensor *operands;
} EtalonStep;

/**
 * The table `core.1`, which every plugin has. No entry may be null.
 *
 * The host calls from one thread, and opens at most one session in a process. Strings are UTF-8
 * and end in NUL. Pointers from the host last for the call only: copy what you keep.
 */
typedef struct EtalonCore1 {
  /**
   * Calls `reply->backend` for each backend, usable here or not. Should load no driver.
   */
  EtalonStatus (*describe)(const struct EtalonReply *reply);
  /**
   * Calls `reply->device` for each device of a backend, or fails with the reason and the remedy.
   */
  EtalonStatus (*devices)(const char *backend, const struct EtalonReply *reply);
  /**
   * Starts a backend and sets `*session` to anything. The option `threads` is always given, and
   * may be ignored; refuse any other that you do not know with BAD_OPTION.
   */
  EtalonStatus (*open)(const char *backend,
                       const struct EtalonSetting *options,
                       size_t option_count,
                       void **session,
                       const struct EtalonReply *reply);
  /**
   * Allocates device memory, of any contents, and sets `*buffer` to a handle for it.
   */
  EtalonStatus (*alloc)(void *session, size_t bytes, void **buffer, const struct EtalonReply *reply);
  /**
   * Copies `bytes` from `data` to `offset` bytes into a buffer, and returns when that is done.
   */
  EtalonStatus (*write)(void *session,
                        void *buffer,
                        size_t offset,
                        const void *data,
                        size_t bytes,
                        const struct EtalonReply *reply);
  /**
   * Copies `bytes` from `offset` bytes into a buffer to `data`, and returns when that is done.
   */
  EtalonStatus (*read)(void *session,
                       void *buffer,
                       size_t offset,
                       void *data,
                       size_t bytes,
                       const struct EtalonReply *reply);
  /**
   * Does all compiling and planning for a list of steps, and sets `*prepared` to a handle.
   * Answers UNSUPPORTED, with the step's index in `*failed_step`, to any op, dtype, operand or
   * attribute that it does not know. Only CONSTANT tensors have their contents yet.
   */
  EtalonStatus (*prepare)(void *session,
                          const struct EtalonStep *steps,
                          size_t step_count,
                          void **prepared,
                          size_t *failed_step,
                          const struct EtalonReply *reply);
  /**
   * Runs a prepared list `repeat` times over, in order. May return before the work is done.
   */
  EtalonStatus (*enqueue)(void *session,
                          void *prepared,
                          uint64_t repeat,
                          const struct EtalonReply *reply);
  /**
   * Returns when all enqueued work is done. The host syncs before it reads, writes or frees.
   */
  EtalonStatus (*sync)(void *session, const struct EtalonReply *reply);
  /**
   * Frees a prepared list.
   */
  EtalonStatus (*release)(void *session, void *prepared, const struct EtalonReply *reply);
  /**
   * Frees a buffer. The lists that use it have been released.
   */
  EtalonStatus (*free)(void *session, void *buffer, const struct EtalonReply *reply);
  /**
   * Ends the session.
   */
  EtalonStatus (*close)(void *session, const struct EtalonReply *reply);
} EtalonCore1;

/**
 * The optional table `timer.1`: the device's own clock. No entry may be null.
 *
 * The host calls `start`, `enqueue`, `stop`, `sync` and `elapsed`, in that order.
 */
typedef struct EtalonTimer1 {
  /**
   * Puts a mark in the device's queue. A backend with no clock answers UNSUPPORTED.
   */
  EtalonStatus (*start)(void *session, const struct EtalonReply *reply);
  /**
   * Puts a second mark in the queue, without waiting for it.
   */
  EtalonStatus (*stop)(void *session, const struct EtalonReply *reply);
  /**
   * Gives the time between the two marks.
   */
  EtalonStatus (*elapsed)(void *session, uint64_t *nanoseconds, const struct EtalonReply *reply);
} EtalonTimer1;

/**
 * Where a plugin reports its calls into a driver or library. It lasts for ever, and any thread may
 * use it. The host copies each string at once, and adds the time, the thread and the duration.
 */
typedef struct EtalonTracer {
  /**
   * The host's own.
   */
  void *context;
  /**
   * Just before a call. `device` is an index among those that `devices` lists, or -1.
   */
  void (*begin)(const struct EtalonTracer *tracer,
                int32_t device,
                const char *function,
                const char *arguments);
  /**
   * Just after it, on the same thread. Calls may nest.
   */
  void (*end)(const struct EtalonTracer *tracer, const char *status);
} EtalonTracer;

/**
 * The optional table `trace.1`, for `--api-log`. No entry may be null.
 */
typedef struct EtalonTrace1 {
  /**
   * From now on, the plugin reports to this tracer; to none, as at first, if it is null. The host
   * calls this between other calls, even before `open`, and sets none while it times.
   */
  void (*set)(const struct EtalonTracer *tracer);
} EtalonTrace1;

/**
 * The size that a model's inputs give to one of its named dimensions.
 */
typedef struct EtalonDimension {
  /**
   * Its name, such as `batch_size`.
   */
  const char *name;
  /**
   * Its size.
   */
  size_t size;
} EtalonDimension;

/**
 * An input or an output of a whole model, in host memory, row-major and with no gaps.
 */
typedef struct EtalonModelTensor {
  /**
   * Its name in the model.
   */
  const char *name;
  /**
   * The type of its elements, as ONNX numbers them: 1 is f32.
   */
  int32_t element;
  /**
   * The length of `shape`.
   */
  size_t rank;
  /**
   * The size along each axis.
   */
  const size_t *shape;
  /**
   * Its elements, at any alignment.
   */
  const void *data;
  /**
   * Their size.
   */
  size_t bytes;
} EtalonModelTensor;

/**
 * One call to one node of a traced model.
 */
typedef struct EtalonNodeCall {
  /**
   * The node's name.
   */
  const char *name;
  /**
   * Its type, such as `Conv`.
   */
  const char *kind;
  /**
   * Which run of the model it was in, from 0.
   */
  uint64_t run;
  /**
   * When it began, from the start of that run.
   */
  uint64_t start_ns;
  /**
   * How long it took.
   */
  uint64_t duration_ns;
  /**
   * The size of its outputs.
   */
  uint64_t bytes;
} EtalonNodeCall;

/**
 * Takes what a model hands back, and copies it at once. Use it only during the call that received
 * it, and on that thread.
 */
typedef struct EtalonModelSink {
  /**
   * The host's own.
   */
  void *context;
  /**
   * In `fetch`: the output.
   */
  void (*tensor)(const struct EtalonModelSink *sink, const struct EtalonModelTensor *tensor);
  /**
   * In `profile`: each call, in order.
   */
  void (*call)(const struct EtalonModelSink *sink, const struct EtalonNodeCall *call);
} EtalonModelSink;

/**
 * The optional table `model.1`, for a backend that runs a model's file and needs no steps. The host
 * uses it if the backend has the fact `model_format`. No entry may be null.
 */
typedef struct EtalonModel1 {
  /**
   * Reads and compiles a file, and sets `*model` to a handle. Answers UNSUPPORTED to one that has
   * operators that the backend lacks. If `traced` is not 0, it notes each node of each run.
   */
  EtalonStatus (*load)(void *session,
                       const char *path,
                       const struct EtalonDimension *dimensions,
                       size_t dimension_count,
                       uint32_t traced,
                       void **model,
                       const struct EtalonReply *reply);
  /**
   * Copies an input, for all later runs.
   */
  EtalonStatus (*feed)(void *model,
                       const struct EtalonModelTensor *input,
                       const struct EtalonReply *reply);
  /**
   * Computes all outputs once, and returns when that is done.
   */
  EtalonStatus (*run)(void *model, const struct EtalonReply *reply);
  /**
   * Calls `sink->tensor` with an output of the last run. Answers UNSUPPORTED if that is no
   * tensor of numbers.
   */
  EtalonStatus (*fetch)(void *model,
                        const char *name,
                        const struct EtalonModelSink *sink,
                        const struct EtalonReply *reply);
  /**
   * Calls `sink->call` for all that a traced model has noted, or answers UNSUPPORTED. The model
   * is not run again.
   */
  EtalonStatus (*profile)(void *model,
                          const struct EtalonModelSink *sink,
                          const struct EtalonReply *reply);
  /**
   * Frees a model, which the host does before it ends the session.
   */
  EtalonStatus (*unload)(void *model, const struct EtalonReply *reply);
} EtalonModel1;

/**
 * The optional table `support.1`, for a backend whose `prepare` is slow. Without it, the host finds out
 * what a backend supports by preparing a step of each op. No entry may be null.
 */
typedef struct EtalonSupport1 {
  /**
   * Answers as `prepare` would to a list of this one step, but compiles nothing and keeps nothing.
   * So OK does not promise that the step will compile.
   */
  EtalonStatus (*supports)(void *session,
                           const struct EtalonStep *step,
                           const struct EtalonReply *reply);
} EtalonSupport1;

/**
 * The optional table `convolution.1`, for a backend with transform-based convolutions, such as Winograd's. No entry may
 * be null.
 */
typedef struct EtalonConvolution1 {
  /**
   * For a step of `conv2d` that has been prepared, sets `tile` to the side of the tiles of outputs in which it
   * computes `z` or `dx`, from 2 to 6. That is 0 for a direct sum, as it is before the call.
   */
  EtalonStatus (*transform_tile)(void *session,
                                 const struct EtalonStep *step,
                                 uint32_t *tile,
                                 const struct EtalonReply *reply);
} EtalonConvolution1;

#endif  /* ETALON_H */
