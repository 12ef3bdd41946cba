# cmake -DFUNCTION=name -DROOT=folder -DPATHS=a;b -DOUTPUT=file.cpp -P embed.cmake: see fmha_embed.
set(entries "")
foreach(path IN LISTS PATHS)
  file(READ ${ROOT}/${path} text)
  string(APPEND entries "      {\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"core/embedded.hpp\"

namespace fmha {

const EmbeddedFiles& ${FUNCTION}() {
  static const EmbeddedFiles files{
${entries}  };
  return files;
}

}  // namespace fmha
")
