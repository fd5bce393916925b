# Takes the status page's layout library, dagre, from npm. The program embeds and serves it.
# devtools/package reads its licence from the same folder.

set(dagre_version 3.1.5)
set(dagre_sha256 a9a17e4a52dbd0be77c4a529565e6bd88f0c31ead7461d905f02fe646a27df27)
set(page_libraries "${CMAKE_BINARY_DIR}/page")
set(PENSTOCK_DAGRE_FOLDER "${page_libraries}/node_modules/@dagrejs/dagre/dist")

function(has_pinned_dagre result)
  set(digest "")
  if(EXISTS "${PENSTOCK_DAGRE_FOLDER}/dagre.esm.js")
    file(SHA256 "${PENSTOCK_DAGRE_FOLDER}/dagre.esm.js" digest)
  endif()
  string(COMPARE EQUAL "${digest}" "${dagre_sha256}" is_equal)
  set(${result} ${is_equal} PARENT_SCOPE)
endfunction()

has_pinned_dagre(is_installed)
if(NOT is_installed)
  file(REMOVE_RECURSE "${page_libraries}")
  file(MAKE_DIRECTORY "${page_libraries}")
  execute_process(
    COMMAND npm install --prefix "${page_libraries}" --ignore-scripts --no-package-lock --no-audit
            --no-fund --no-update-notifier --loglevel=error "@dagrejs/dagre@${dagre_version}"
    OUTPUT_QUIET RESULT_VARIABLE npm_status)
  if(NOT npm_status EQUAL 0)
    message(FATAL_ERROR "npm could not install dagre ${dagre_version} for the status page "
                        "(${npm_status}); check that npm can reach its registry, and build again")
  endif()
  has_pinned_dagre(is_installed)
  if(NOT is_installed)
    message(FATAL_ERROR "npm's dagre ${dagre_version} does not have the checksum in "
                        "${CMAKE_CURRENT_LIST_FILE}; check which registry npm uses")
  endif()
endif()
