"""The papers' protocols, each of which writes plain records."""
