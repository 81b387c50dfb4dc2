/* `assay devices` */
#include "command.h"
#include "table.h"

static void add_device(struct json *devices, size_t number, const assay_device_info *device) {
    struct json *entry = add_object(devices, NULL);
    add_integer(entry, "number", (int64_t)number);
    add_string(entry, "name", device->name);
    add_string(entry, "kind", device->kind);
    add_string(entry, "platform", device->platform);
    add_string(entry, "version", device->version);
    add_string(entry, "driver", device->driver);
    add_integer(entry, "memory_bytes", (int64_t)device->memory_bytes);
    add_integer(entry, "largest_buffer_bytes", (int64_t)device->largest_buffer_bytes);
    add_integer(entry, "compute_units", (int64_t)device->compute_units);
    add_string(entry, "obstacle", device->obstacle);
    add_bool(entry, "is_default", device->is_default);
}

static void print_device(size_t number, const assay_device_info *device) {
    struct table table = {.alignment = "ll"};
    table_pair(&table, "kind", text("%s with %s", device->kind, counted(device->compute_units, "compute unit")));
    table_pair(&table, "memory",
               text("%s, at most %s in one piece", bytes_string(device->memory_bytes),
                    bytes_string(device->largest_buffer_bytes)));
    table_pair(&table, "driver", text("%s %s", device->platform, device->driver));
    table_pair(&table, "version", device->version);
    if (device->obstacle) {
        table_cell(&table, DIM, "unusable");
        table_cell(&table, RED, device->obstacle);
    }
    say_heading("%zu: %s%s", number, device->name, device->is_default ? " (the default)" : "");
    table_print(&table);
}

/* That there is none is an answer, not a failure. */
static enum exit_code list_devices(const struct settings *settings, struct json *json) {
    (void)settings;
    size_t count;
    assay_error error;
    assay_status status = assay_device_count(&count, &error);
    if (status != ASSAY_UNSUPPORTED)
        check(status, &error);
    struct json *devices = add_array(json, "devices");
    add_string(json, "missing", count ? NULL : error.message);
    if (count)
        say_line("%s for --backend opencl", counted(count, "device"));
    else
        say_wrapped("", text("No device for --backend opencl: %s.", error.message));
    for (size_t number = 0; number < count; number++) {
        add_device(devices, number, assay_device_describe(number));
        print_device(number, assay_device_describe(number));
    }
    return EXIT_DONE;
}

const struct command devices_command = {
    .name = "devices",
    .bit = DEVICES,
    .summary = "list the GPUs and other devices that --backend opencl can use",
    .description = "Lists what the OpenCL drivers offer, or says what is missing. Other commands pick one with\n"
                   "--device or ASSAY_DEVICE, by its number, its kind, or a part of its name or its driver's.\n",
    .examples = "  assay devices\n"
                "  assay run model.onnx --backend opencl --device 1\n"
                "  ASSAY_DEVICE=radeon assay verify model.onnx --backend opencl\n",
    .execute = list_devices,
};
