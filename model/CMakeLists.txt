nccltap_add_layer(model
  SOURCES bandwidth.cpp comm_aliases.cpp global_rank.cpp marks.cpp program_facts.cpp vocabulary.cpp)
target_compile_definitions(nccltap_model PRIVATE NCCLTAP_VERSION="${PROJECT_VERSION}")
