#include "command.h"

const struct command *const COMMANDS[] = {&run_command,
                                          &verify_command,
                                          &bench_command,
                                          &inspect_command,
                                          &convert_command,
                                          &compile_command,
                                          &train_command,
                                          &quantize_command,
                                          &probe_command,
                                          &devices_command,
                                          &eval_tester_command,
                                          &tflite_loader_command,
                                          NULL};

const char PROGRAM_SUMMARY[] = "compiles and runs neural networks, and checks its own answers";

const char EXIT_CODES_HELP[] = "  0  done, or the results agree\n"
                               "  1  the results differ\n"
                               "  2  bad usage, or bad or unsupported input\n"
                               "  3  out of resources, or a bug in Assay\n";
