// A job's own profiler plugin, for NCCL_PROFILER_PLUGIN=STATIC_PLUGIN. It has one version only.
const char ncclProfiler_v4[] = "the job's own";
