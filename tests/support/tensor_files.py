import json
import struct
from pathlib import Path


def write_tensors(path: str, tensors: dict[str, tuple[str, list[int], bytes]]) -> None:
    """Writes a safetensors file from each tensor's type, shape and bytes."""
    header, offset = {}, 0
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, offset + len(data)]}
        offset += len(data)
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + b"".join(data for _, _, data in tensors.values()))
