fmha_library(prediction BATCHED USES device)
target_link_libraries(fmha_prediction PRIVATE nlohmann_json::nlohmann_json)

file(GLOB cards CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cards cards/*.json)
fmha_embed(prediction embedded_cards ${CMAKE_CURRENT_SOURCE_DIR}/cards ${cards})
