# Takes the JavaScript that the program embeds from npm. devtools/package reads the licences from
# the same folder.

set(npm_folder "${CMAKE_BINARY_DIR}/embedded")
set(npm_modules "${npm_folder}/node_modules")
set(npm_packages
    # Lays out the status page's graph.
    @dagrejs/dagre@3.1.5
    # Takes the types out of TypeScript. It imports the packages that follow it.
    sucrase@3.35.1
    @jridgewell/gen-mapping@0.3.13
    @jridgewell/resolve-uri@3.1.3
    @jridgewell/sourcemap-codec@1.6.0
    @jridgewell/trace-mapping@0.3.31
    lines-and-columns@1.2.4
    ts-interface-checker@0.1.13
    # Makes one file of those.
    esbuild@0.28.2)
set(PENSTOCK_DAGRE_FOLDER "${npm_modules}/@dagrejs/dagre/dist")
set(PENSTOCK_SUCRASE_FOLDER "${npm_folder}")

function(has_checksum result file expected)
  set(digest "")
  if(EXISTS "${file}")
    file(SHA256 "${file}" digest)
  endif()
  string(COMPARE EQUAL "${digest}" "${expected}" is_equal)
  set(${result} ${is_equal} PARENT_SCOPE)
endfunction()

macro(check_npm_libraries)
  has_checksum(has_dagre "${PENSTOCK_DAGRE_FOLDER}/dagre.esm.js"
               a9a17e4a52dbd0be77c4a529565e6bd88f0c31ead7461d905f02fe646a27df27)
  has_checksum(has_sucrase "${PENSTOCK_SUCRASE_FOLDER}/sucrase.js"
               c7a1fe983f8487f819890efcaa334239b12b16d7e27976e9de2a1e3ae5b33f3e)
endmacro()

check_npm_libraries()
if(NOT has_dagre OR NOT has_sucrase)
  file(REMOVE_RECURSE "${npm_folder}")
  file(MAKE_DIRECTORY "${npm_folder}")
  execute_process(
    COMMAND npm install --prefix "${npm_folder}" --ignore-scripts --no-package-lock --no-audit
            --no-fund --no-update-notifier --loglevel=error ${npm_packages}
    OUTPUT_QUIET RESULT_VARIABLE npm_status)
  if(NOT npm_status EQUAL 0)
    message(FATAL_ERROR "npm could not install dagre and sucrase (${npm_status}); check that npm "
                        "can reach its registry, and build again")
  endif()
  execute_process(
    COMMAND node_modules/.bin/esbuild node_modules/sucrase/dist/esm/index.js --bundle --minify
            --global-name=sucrase --log-level=error --outfile=sucrase.js
    WORKING_DIRECTORY "${npm_folder}" COMMAND_ERROR_IS_FATAL ANY)
  check_npm_libraries()
  if(NOT has_dagre OR NOT has_sucrase)
    message(FATAL_ERROR "npm's dagre or sucrase does not have the checksum in "
                        "${CMAKE_CURRENT_LIST_FILE}; check which registry npm uses")
  endif()
endif()
