"""Topology representation forms: pictures, texts and prompts."""
