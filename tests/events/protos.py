"""Protobuf types for the tests, compiled by protoc."""

import subprocess
import sys
from pathlib import Path

from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

SELLER = 'syntax = "proto3"; package shop; message Seller { int32 age = 1; bool verified = 2; }'
LISTING = """
syntax = "proto3";
package shop;
import "shop/seller.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";

message Listing {
  int64 id = 1;
  string title = 2;
  repeated float embedding = 3;
  Seller seller = 4;
  optional string label = 5;
  google.protobuf.Timestamp time = 6;
}
message Review {
  map<string, string> notes = 1;
  message Verdict { int64 id = 1; bool label = 2; }
}
message Everything {
  enum Size { SMALL = 0; LARGE = 1; }
  uint64 count = 1;
  double price = 2;
  string name = 3;
  bytes data = 4;
  Size size = 5;
  repeated Size sizes = 6;
  optional int32 stars = 7;
  oneof payment { int32 card = 8; string bank = 9; }
  map<int32, Seller> sellers = 10;
  google.protobuf.DoubleValue weight = 11;
  google.protobuf.Timestamp seen_at = 12;
  google.protobuf.Duration took = 13;
  google.protobuf.Struct extra = 14;
  Everything inner = 15;
}
"""


class Compiled:
    """`descriptors` is the path of a descriptor set. Calling it makes a message of the named type."""

    def __init__(self, folder, source=LISTING):
        Path(folder, "shop").mkdir()
        Path(folder, "shop/seller.proto").write_text(SELLER)
        Path(folder, "listing.proto").write_text(source)
        protoc = ["-m", "grpc_tools.protoc", "-I.", "--include_imports", "--descriptor_set_out=shop.desc"]
        subprocess.run([sys.executable, *protoc, "listing.proto"], cwd=folder, check=True)
        self.descriptors, self._pool = Path(folder, "shop.desc"), DescriptorPool()
        for file in FileDescriptorSet.FromString(self.descriptors.read_bytes()).file:
            self._pool.Add(file)

    def kind(self, name):
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(f"shop.{name}"))

    def __call__(self, kind, /, **fields):
        return self.kind(kind)(**fields).SerializeToString()
