export { type Handler, isLoopback, type Listener, type ListenerOptions, listen } from './listener.ts';
