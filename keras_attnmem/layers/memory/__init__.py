"""The memory networks' layers, the NTM and the DNC."""
