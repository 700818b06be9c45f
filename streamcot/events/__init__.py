"""Messages in, arrays out: batches, the field mapping and the decoders."""
