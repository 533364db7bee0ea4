/* For LD_PRELOAD: makes an ordinary file act as a V4L2 camera of 64x48 YUYV at 100 Hz, whose every frame is one grey.
 * FAULT is what happens at a process's 20th frame: "hang", "bad" (a buffer with its error flag set) or "unplug".
 * Each start of capture adds a line to the file that STARTS names. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WIDTH = 64, HEIGHT = 48, BYTES = 2 * WIDTH * HEIGHT, STRIDE = 1 << 16, BUFFERS = 8, PERIOD_US = 10000 };
static unsigned queued, frames; /* a bit for each buffer that the driver holds; how many it has filled */

static int fail(int code) {
    errno = code;
    return -1;
}

static int fault_is(const char *name) { return frames == 20 && !strcmp(getenv("FAULT"), name); }

static int capture(int fd, struct v4l2_buffer *buffer) {
    usleep(PERIOD_US);
    frames++;
    while (fault_is("hang")) pause();
    if (fault_is("unplug")) return fail(ENODEV);
    if (!queued) return fail(EINVAL);
    buffer->index = __builtin_ctz(queued);
    queued &= queued - 1;
    unsigned char picture[BYTES];
    for (int at = 0; at < BYTES; at++) picture[at] = at % 2 ? 128 : 16 + frames % 200;
    if (pwrite(fd, picture, BYTES, buffer->index * STRIDE) != BYTES) return -1;
    buffer->bytesused = BYTES;
    buffer->flags = fault_is("bad") ? V4L2_BUF_FLAG_ERROR : 0;
    buffer->timestamp.tv_sec = 1 + frames / 100;
    buffer->timestamp.tv_usec = frames % 100 * PERIOD_US;
    return 0;
}

int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *data = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) != 'V') return syscall(SYS_ioctl, fd, request, data);

    struct v4l2_buffer *buffer = data;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        *(struct v4l2_capability *)data =
            (struct v4l2_capability){.capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING};
        return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT:
        ((struct v4l2_format *)data)->fmt.pix = (struct v4l2_pix_format){
            .width = WIDTH, .height = HEIGHT, .pixelformat = V4L2_PIX_FMT_YUYV, .field = V4L2_FIELD_NONE};
        return 0;
    case VIDIOC_G_PARM:
        ((struct v4l2_streamparm *)data)->parm.capture.timeperframe = (struct v4l2_fract){1, 100};
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)data)->count = BUFFERS;
        queued = 0;
        return ftruncate(fd, BUFFERS * STRIDE);
    case VIDIOC_QUERYBUF:
        buffer->m.offset = buffer->index * STRIDE;
        buffer->length = BYTES;
        return 0;
    case VIDIOC_QBUF:
        queued |= 1u << buffer->index;
        return 0;
    case VIDIOC_DQBUF:
        return capture(fd, buffer);
    case VIDIOC_STREAMON: {
        FILE *starts = fopen(getenv("STARTS"), "a");
        fputs("start\n", starts);
        return fclose(starts);
    }
    case VIDIOC_G_INPUT:
        *(int *)data = 0;
        return 0;
    case VIDIOC_ENUMINPUT:
    case VIDIOC_STREAMOFF:
        return 0;
    }
    return fail(ENOTTY);
}
