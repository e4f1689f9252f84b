"""One file per provider: a call goes in, replies or a classified error come out."""
