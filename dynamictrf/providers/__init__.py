"""A file or folder for each provider: a call goes in, replies or a classified error come out."""
