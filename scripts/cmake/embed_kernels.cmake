# cmake -DROOT=kernels -DOUTPUT=file.cpp -P embed_kernels.cmake: writes the definition of embedded_sources().
file(GLOB_RECURSE paths RELATIVE ${ROOT} ${ROOT}/*.cu ${ROOT}/*.cuh ${ROOT}/*.hpp)
set(entries "")
foreach(path IN LISTS paths)
  file(READ ${ROOT}/${path} text)
  string(APPEND entries "      {\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"compile/compiler.hpp\"

const fmha::SourceFiles& fmha::embedded_sources() {
  static const SourceFiles files{
${entries}  };
  return files;
}
")
