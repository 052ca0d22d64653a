//go:build gc

#include "textflag.h"

TEXT ·returnAddresses(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ into_base+0(FP), DI
	MOVQ into_len+8(FP), CX
	MOVQ (TLS), R8 // the goroutine, which starts with the bounds of its stack
	MOVQ BP, SI    // a frame pointer leads to the caller's, and then the return address
	XORQ AX, AX

next:
	CMPQ AX, CX
	JEQ  done
	CMPQ SI, 0(R8)
	JLO  done
	CMPQ SI, 8(R8)
	JHS  done
	MOVQ 8(SI), DX
	MOVQ DX, (DI)(AX*8)
	MOVQ 0(SI), SI
	INCQ AX
	JMP  next

done:
	MOVQ AX, ret+24(FP)
	RET
