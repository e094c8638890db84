nccltap_add_layer(journal
  SOURCES block_builder.cpp block_cursor.cpp checksum.cpp group_settler.cpp open_call.cpp reader.cpp
          row_assembler.cpp row_filling.cpp segments.cpp survey.cpp writer.cpp
  USES nccltap_model)
