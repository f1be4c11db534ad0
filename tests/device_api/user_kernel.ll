; What a generator such as Triton emits: calls to functions that it knows by name and signature alone.
target triple = "nvptx64-nvidia-cuda"

declare i32 @comm_scalar_rank(i8*)
declare i32 @comm_scalar_size(i8*)
declare i8* @comm_scalar_ghosts(i8*, i32)
declare i32 @comm_scalar_put(i8*, i32, i32, i64, i8*, i64)
declare i32 @comm_scalar_signal(i8*, i32, i32, i32)
declare i32 @comm_scalar_wait(i8*, i32, i32, i32)
declare i32 @comm_scalar_barrier(i8*, i32, i32)

define void @forward(i8* %window, i32 %scope, i64 %bytes) convergent {
  %rank = call i32 @comm_scalar_rank(i8* %window)
  %size = call i32 @comm_scalar_size(i8* %window)
  %next = add i32 %rank, 1
  %peer = srem i32 %next, %size
  %ghosts = call i8* @comm_scalar_ghosts(i8* %window, i32 %rank)
  call i32 @comm_scalar_put(i8* %window, i32 %scope, i32 %peer, i64 %bytes, i8* %ghosts, i64 %bytes)
  call i32 @comm_scalar_signal(i8* %window, i32 %scope, i32 %peer, i32 0)
  call i32 @comm_scalar_wait(i8* %window, i32 %scope, i32 %peer, i32 0)
  call i32 @comm_scalar_barrier(i8* %window, i32 %scope, i32 0)
  ret void
}

!nvvm.annotations = !{!0}
!0 = !{void (i8*, i32, i64)* @forward, !"kernel", i32 1}
