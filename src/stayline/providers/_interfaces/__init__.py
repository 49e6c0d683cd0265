"""What a provider must do. These import no adapter."""
