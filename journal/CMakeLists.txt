nccltap_add_layer(journal
  SOURCES block_builder.cpp block_cursor.cpp checksum.cpp group_settler.cpp mark_assembler.cpp
          reader.cpp row_assembler.cpp row_filling.cpp segments.cpp setup_store.cpp shape_table.cpp
          survey.cpp writer.cpp
  USES nccltap_model)
# One wide load of two fields that were just stored apart stalls until both reach the cache.
target_compile_options(nccltap_journal PRIVATE -fno-tree-slp-vectorize)
