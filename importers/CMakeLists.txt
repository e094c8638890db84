find_package(ZLIB REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

nccltap_add_layer(importers
  SOURCES byte_stream.cpp decoders.cpp import.cpp
  USES nccltap_model)
target_link_libraries(nccltap_importers PRIVATE ZLIB::ZLIB nlohmann_json::nlohmann_json Threads::Threads)
