"""The maths, a file or folder for each bias: arrays in, arrays out, with no Kafka, files or clock."""
