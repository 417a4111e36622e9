"""Requests and replies as servers send them."""
