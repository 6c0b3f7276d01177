// The letterbox and decoding on the GPU. Python works out all geometry; see letterbox/taps.py and cuda/lane.py.
// What changes from frame to frame arrives in a Job in device memory, so one CUDA graph serves every frame.

typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;

struct Tap {
    int index, weight;
};

struct Job {
    int candidates, faults, best_score_bits, unused;  // Zero when uploaded; decoding fills them in.
    const u8* frame;
    i64 row_bytes, row_samples, first_sample, bits, packing, yuv;
    const Tap* row_taps;
    i64 lines, row_tap_count;
    const Tap* column_taps;
    i64 planes, column_tap_count;
    const u8* visible;
    // The least score of each class follows, as floats.
};

struct alignas(16) Candidate {
    float left, top, right, bottom, score, class_id;
    i64 order;  // Its place in the CPU's list, were no candidate left out.
};

enum Packing { UNPACKED, LOW_BIT_FIRST, GIGE };
enum Element { UINT8, FLOAT16, FLOAT32 };
enum Layout { DISTANCES, ANCHORS, CLASS_ROWS, OBJECTNESS, FINAL };
enum Fault { NOT_FINITE = 1, UNKNOWN_CLASS = 2 };

const int CHUNK = 2048;  // Samples of a row that a block holds at a time.

// NVRTC comes without CUDA's headers, and so without its half type.
#ifdef __CUDA_ARCH__
__device__ u16 to_half(float value) {
    u16 half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

__device__ float from_half(u16 half) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}
#endif

// One sample of a row, shifted up to 16 bits.
__device__ unsigned sample_at(const u8* row, int x, int bits, int packing) {
    unsigned most = (1u << bits) - 1, value;
    if (bits == 8) {
        value = row[x];
    } else if (packing == UNPACKED) {
        value = min((unsigned)((const u16*)row)[x], most);
    } else if (packing == LOW_BIT_FIRST) {
        const u8* pair = row + x * bits / 8;
        value = (pair[0] | pair[1] << 8) >> (x * bits % 8) & most;
    } else {
        const u8* triple = row + x / 2 * 3;
        value = triple[x % 2 * 2] << (bits - 8) | (triple[1] >> (x % 2 * 4) & most >> 8);
    }
    return value << (16 - bits);
}

// The sums are those of the CPU's kernel, bit for bit: 16 bits, starting from half a unit for each product.
__device__ unsigned sum_start(int taps) { return min(taps / 2, 63); }

// Blends four neighbouring samples down the frame. Wide reads matter where the GPU shares RAM, which it does not cache.
__device__ void blend_rows(const Job& job, const Tap* taps, int x, u16* blended) {
    int count = job.row_tap_count, last = job.row_samples - 1;
    bool whole_word = job.bits == 8 && ((i64)job.frame | job.row_bytes) % 4 == 0;
    unsigned sums[4];
    for (int i = 0; i < 4; i++) sums[i] = sum_start(count);
    for (int t = 0; t < count; t++) {
        Tap tap = taps[t];
        if (tap.weight == 0) continue;
        const u8* row = job.frame + tap.index * job.row_bytes;
        unsigned word = whole_word ? *(const unsigned*)(row + x) : 0;
        for (int i = 0; i < 4; i++) {
            unsigned sample = whole_word ? (word >> 8 * i & 255) << 8 : sample_at(row, min(x + i, last), job.bits, job.packing);
            sums[i] += sample * tap.weight >> 16;
        }
    }
    for (int i = 0; i < 4; i++) blended[i] = sums[i];
}

// One of R, G and B from the sums of Y, U and V, or grey from Y alone. It is the CPU's _rgb_of, bit for bit.
__device__ unsigned level_of_yuv(const unsigned* sums, int planes, int channel) {
    int u = planes == 1 ? 0 : (int)sums[1] - (128 << 8), v = planes == 1 ? 0 : (int)sums[2] - (128 << 8);
    int colour = channel == 0 ? v * 1634 : channel == 1 ? -u * 401 - v * 832 : u * 2066;
    return min(max((((int)sums[0] - (16 << 8)) * 1192 + colour + (1 << 17)) >> 18, 0), 255);
}

// Demosaic, letterbox and normalisation. A block makes part of one row of the input, a thread one pixel.
extern "C" __global__ void letterbox(const Job* given, void* input, i64 element, i64 channels, i64 width, i64 height) {
    __shared__ u16 blended[2][CHUNK];
    __shared__ int lowest, highest;
    const Job job = *given;
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    int lines = job.lines, planes = job.planes, count = job.column_tap_count;
    int line_bits = lines - 1, first_sample = job.first_sample;
    bool shown = x < width && job.visible[y * width + x];
    const Tap* taps = job.column_taps + (i64)x * planes * count;

    // Which samples of a row does this block need?
    if (threadIdx.x == 0) lowest = 0x7fffffff, highest = -1;
    __syncthreads();
    if (shown) {
        int low = 0x7fffffff, high = -1;
        for (int t = 0; t < planes * count; t++) {
            int sample = first_sample + (taps[t].index >> line_bits);
            if (taps[t].weight) low = min(low, sample), high = max(high, sample);
        }
        atomicMin(&lowest, low);
        atomicMax(&highest, high);
    }
    __syncthreads();

    unsigned sums[3] = {sum_start(count), sum_start(count), sum_start(count)};
    for (int start = lowest & ~3; start <= highest; start += CHUNK) {
        int length = min(CHUNK, highest + 1 - start);
        for (int line = 0; line < lines; line++) {
            const Tap* row_taps = job.row_taps + (y * lines + line) * job.row_tap_count;
            for (int at = threadIdx.x * 4; at < length; at += blockDim.x * 4)
                blend_rows(job, row_taps, start + at, &blended[line][at]);
        }
        __syncthreads();
        for (int plane = 0; plane < 3; plane++) {
            for (int t = 0; shown && plane < planes && t < count; t++) {
                Tap tap = taps[plane * count + t];
                int at = first_sample + (tap.index >> line_bits) - start;
                if (at >= 0 && at < length) sums[plane] += (unsigned)blended[tap.index & line_bits][at] * tap.weight >> 16;
            }
        }
        __syncthreads();
    }

    for (int channel = 0; channel < 3; channel++) {
        if (x >= width || channel >= channels) return;
        unsigned level = job.yuv ? level_of_yuv(sums, planes, channel) : (sums[planes == 1 ? 0 : channel] + 128) >> 8;
        unsigned grey = shown ? level : PAD_GREY;
        i64 at = (channel * height + y) * width + x;
        if (element == UINT8) ((u8*)input)[at] = grey;
        if (element == FLOAT16) ((u16*)input)[at] = to_half(grey * (1.0f / 255));
        if (element == FLOAT32) ((float*)input)[at] = grey * (1.0f / 255);
    }
}

__device__ float value_at(const void* output, i64 element, i64 at) {
    return element == FLOAT16 ? from_half(((const u16*)output)[at]) : ((const float*)output)[at];
}

// For outputs that are not decoded, such as early YOLOv5's logits. Its sigmoid hides their infinities from `decode`.
extern "C" __global__ void check_finite(Job* job, const void* output, i64 element, i64 count) {
    i64 at = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count && !isfinite(value_at(output, element, at))) atomicOr(&job->faults, NOT_FINITE);
}

__device__ float sigmoid(float logit) { return 1 / (1 + expf(-logit)); }

// Floats from zero up are in the same order as their bits. Looking first spares most threads the atomic.
__device__ void note_score(Job* job, float score) {
    int bits = __float_as_int(score);
    if (bits > job->best_score_bits) atomicMax(&job->best_score_bits, bits);
}

// Thresholds and decodes one output, a thread for each cell. `found` has room for every class of every cell.
extern "C" __global__ void decode(Job* job, Candidate* found, const void* output, i64 element, i64 layout, i64 classes,
                                  i64 cells, i64 first_cell, i64 rows, i64 columns, i64 stride, const float* anchors) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= cells) return;
    const float* min_scores = (const float*)(job + 1);
    bool has_objectness = layout == ANCHORS || layout == OBJECTNESS;
    bool cell_by_cell = layout == OBJECTNESS || layout == FINAL;
    int fields = layout == FINAL ? 6 : 4 + has_objectness + classes;
    int plane = rows * columns, anchor = cell / plane, place = cell % plane;
    i64 first = cell_by_cell ? (i64)cell * fields : (i64)anchor * fields * plane + place;
    i64 step = cell_by_cell ? 1 : plane;
    auto field = [=](int number) { return value_at(output, element, first + number * step); };

    for (int number = 0; number < fields; number++) {
        if (!isfinite(field(number))) {
            atomicOr(&job->faults, NOT_FINITE);
            return;
        }
    }

    auto add = [=](float score, int class_id) {
        float corners[4];
        for (int axis = 0; axis < 2; axis++) {
            float low = field(axis), high = field(2 + axis), grid = axis ? place / columns : place % columns;
            if (layout == DISTANCES) {
                low = (grid + 0.5f - low) * stride;
                high = (grid + 0.5f + high) * stride;
            } else if (layout != FINAL) {
                float centre = low, size = high;
                if (layout == ANCHORS) {
                    centre = (sigmoid(centre) * 2 + grid - 0.5f) * stride;
                    size = sigmoid(size) * 2;
                    size = size * size * anchors[anchor * 2 + axis];
                }
                low = centre - size / 2;
                high = centre + size / 2;
            }
            corners[axis] = low, corners[2 + axis] = high;
        }
        i64 order = first_cell * classes + (layout == DISTANCES ? class_id * cells + cell : cell * classes + class_id);
        found[atomicAdd(&job->candidates, 1)] = {
            corners[0], corners[1], corners[2], corners[3], score, (float)class_id, order};
    };

    if (layout == FINAL) {
        int class_id = field(5);
        note_score(job, field(4));
        if (class_id != field(5) || class_id < 0 || class_id >= classes) atomicOr(&job->faults, UNKNOWN_CLASS);
        else if (field(4) >= min_scores[class_id] && field(4) > 0) add(field(4), class_id);
        return;
    }
    float objectness = layout == ANCHORS ? sigmoid(field(4)) : layout == OBJECTNESS ? field(4) : 1;
    float best = 0;
    for (int number = 0; number < classes; number++) {
        float score = field(4 + has_objectness + number);
        if (layout == DISTANCES || layout == ANCHORS) score = layout == ANCHORS && classes == 1 ? 1 : sigmoid(score);
        score *= objectness;
        if (score >= min_scores[number]) add(score, number);
        if (score > best) best = score;
    }
    note_score(job, best);
}
