// The histogram of an image's brightness, in Xilinx's dialect: load -> to_grey -> count.

pipe uchar4 pixels __attribute__((xcl_reqd_pipe_depth(32)));
pipe uchar greys __attribute__((xcl_reqd_pipe_depth(32)));

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void load(global const uchar4* image, int size) {
    __attribute__((xcl_pipeline_loop(1)))
    reading: for (int i = 0; i < size; i++) {
        uchar4 pixel = image[i];
        write_pipe_block(pixels, &pixel);
    }
}

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void to_grey(int size) {
    __attribute__((xcl_pipeline_loop(1)))
    weighing: for (int i = 0; i < size; i++) {
        uchar4 pixel;
        read_pipe_block(pixels, &pixel);
        uchar grey = (77 * pixel.x + 150 * pixel.y + 29 * pixel.z) >> 8;
        write_pipe_block(greys, &grey);
    }
}

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void count(global uint* histogram, int size) {
    uint bins[256] __attribute__((xcl_array_partition(cyclic, 4, 1))) = {0};
    counting: for (int i = 0; i < size; i++) {
        uchar grey;
        read_pipe_block(greys, &grey);
        bins[grey]++;
    }
    storing: for (int bin = 0; bin < 256; bin++) histogram[bin] = bins[bin];
}
