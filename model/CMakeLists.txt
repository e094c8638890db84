nccltap_add_layer(model
  SOURCES bandwidth.cpp comm_aliases.cpp dump_facts.cpp global_rank.cpp gone_communicators.cpp
          known_settings.cpp marks.cpp program_facts.cpp variables.cpp vocabulary.cpp)
target_compile_definitions(nccltap_model PRIVATE NCCLTAP_VERSION="${PROJECT_VERSION}")
