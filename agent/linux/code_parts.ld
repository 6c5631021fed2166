/* Gathers the parts of the agent that most runs never use, so that they can be kept out of memory. It adds to the
 * linker's own script. code_parts.c reads the bounds, and a test checks that no page of an unused part is mapped. */
SECTIONS
{
    .text.parts : {
        focus_text_start = .;
        *agent/sources/focus/*.o(.text .text.*)
        appliance_text_start = .;
        *agent/sources/network/*.o(.text .text.*)
        *agent/sources/processes/*.o(.text .text.*)
        *agent/sources/vitals/vitals.o(.text .text.*)
        *agent/sources/vitals/incidents.o(.text .text.*)
        *agent/pipeline/split.o(.text .text.*)
        *agent/linux/bpf/kernel_btf.o(.text .text.*)
        *agent/linux/oom_log.o(.text .text.*)
        unwinding_text_start = .;
        /* Not agent/arch: names need its decoders too. Those of other boxes are with the commands. */
        *agent/files/rows/*.o(.text .text.*)
        *agent/files/row_job.o(.text .text.*)
        *agent/pipeline/unwind/*.o(.text .text.*)
        command_text_start = .;
        *agent/arch/*.o(.text)
        *agent/replay/*.o(.text .text.*)
        *agent/cli/replay.o(.text .text.*)
        *agent/cli/launcher.o(.text .text.*)
        *agent/cli/check.o(.text .text.*)
        *agent/linux/identity.o(.text .text.*)
        *agent/linux/pseudo_nmi.o(.text .text.*)
        *agent/cli/plan.o(.text .text.*)
        *agent/sources/counters/catalogue.o(.text .text.*)
        *agent/sources/counters/core.o(.text .text.*)
        *agent/sources/counters/event_*.o(.text .text.*)
        *agent/sources/counters/metric.o(.text .text.*)
        *agent/sources/counters/packing.o(.text .text.*)
        *agent/sources/counters/sysfs_events.o(.text .text.*)
        *libzstd.a:*decompress*.o(.text .text.*)
        *libz.a:inf*.o(.text .text.*)
        *agent/session/budget.o(.text .text.*)
        *agent/cli/option*.o(.text .text.*)
        *agent/cli/config_file.o(.text .text.*)
        *agent/config/*.o(.text .text.*)
        *common/flags.o(.text .text.*)
        *common/formula.o(.text .text.*)
        *libinih.a:*(.text .text.*)
        *agent/cli/preflight.o(.text .text.*)
        *agent/cli/status.o(.text .text.*)
        *agent/sources/counters/branch_plan.o(.text .text.*)
        top_text_start = .;
        *agent/top/*.o(.text .text.*)
        loader_text_start = .;
        *agent/linux/bpf/loader.o(.text .text.*)
        *libc.a:floatscan.o(.text .text.*)
        *libc.a:vfscanf.o(.text .text.*)
        *libbpf.a:libbpf*.o(.text .text.*)
        *libbpf.a:btf*.o(.text .text.*)
        *libbpf.a:elf.o(.text .text.*)
        *libbpf.a:features.o(.text .text.*)
        *libbpf.a:usdt.o(.text .text.*)
        *libelf.a:*(.text .text.*)
        tls_text_start = .;
        *agent/courier/certificate.o(.text .text.*)
        *agent/courier/name_constraints.o(.text .text.*)
        *agent/courier/trust.o(.text .text.*)
        *libmbedtls.a:*(.text .text.*)
        parts_text_end = .;
    }
}
INSERT AFTER .init;

SECTIONS
{
    .rodata.parts : {
        appliance_data_start = .;
        *(.rodata.count_drops_code)
        unwinding_data_start = .;
        command_data_start = .;
        *agent/replay/*.o(.rodata .rodata.*)
        *agent/cli/replay.o(.rodata .rodata.*)
        *agent/cli/check.o(.rodata .rodata.*)
        *agent/linux/identity.o(.rodata .rodata.*)
        *agent/linux/pseudo_nmi.o(.rodata .rodata.*)
        *agent/cli/plan.o(.rodata .rodata.*)
        *agent/sources/counters/catalogue.o(.rodata .rodata.*)
        *agent/sources/counters/core.o(.rodata .rodata.*)
        *agent/sources/counters/event_*.o(.rodata .rodata.*)
        *agent/sources/counters/metric.o(.rodata .rodata.*)
        *agent/sources/counters/sysfs_events.o(.rodata .rodata.*)
        *libzstd.a:*decompress*.o(.rodata .rodata.*)
        *libz.a:inf*.o(.rodata .rodata.*)
        *agent/cli/option*.o(.rodata .rodata.*)
        *agent/cli/config_file.o(.rodata .rodata.*)
        *agent/config/*.o(.rodata .rodata.*)
        *common/flags.o(.rodata .rodata.*)
        *common/formula.o(.rodata .rodata.*)
        *libinih.a:*(.rodata .rodata.*)
        *agent/cli/status.o(.rodata .rodata.*)
        *agent/cli/preflight.o(.rodata .rodata.*)
        *agent/sources/counters/branch_plan.o(.rodata .rodata.*)
        top_data_start = .;
    }
    /* A section each, since equal strings are merged within one. */
    .rodata.loader : {
        loader_data_start = .;
        *(.rodata.cgroup_charge_object .rodata.run_meter_object)
        *libbpf.a:libbpf*.o(.rodata .rodata.*)
        *libbpf.a:btf*.o(.rodata .rodata.*)
        *libbpf.a:features.o(.rodata .rodata.*)
        *libbpf.a:usdt.o(.rodata .rodata.*)
        *libelf.a:*(.rodata .rodata.*)
    }
    .rodata.tls : {
        tls_data_start = .;
        *libmbedtls.a:*(.rodata .rodata.*)
        parts_data_end = .;
    }
}
INSERT AFTER .rodata;
