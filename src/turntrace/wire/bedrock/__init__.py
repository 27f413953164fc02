"""Amazon Bedrock's formats and its binary stream."""
