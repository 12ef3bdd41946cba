fmha_library(report BATCHED USES results)
target_link_libraries(fmha_report PRIVATE nlohmann_json::nlohmann_json)
fmha_embed(report embedded_page ${CMAKE_CURRENT_SOURCE_DIR}/page page.css page.js charts.js inspection.js)

# Chart.js 3 or 4 goes into each HTML report. Without it the page has its tables only.
find_file(FMHA_CHART_JS NAMES chart.umd.min.js chart.umd.js chart.min.js PATHS /usr/share/javascript/chart.js)
if(FMHA_CHART_JS)
  cmake_path(GET FMHA_CHART_JS PARENT_PATH chart_folder)
  cmake_path(GET FMHA_CHART_JS FILENAME chart_file)
else()
  message(STATUS "Chart.js was not found: HTML reports will have no charts")
endif()
fmha_embed(report embedded_chart_library "${chart_folder}" ${chart_file})
